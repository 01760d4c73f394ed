"""Run the notebooks, or those given as arguments, and save them with their results."""

import os
import sys
import tempfile
from pathlib import Path

import nbformat
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
SMALL_FIGURES = "--InlineBackend.print_figure_kwargs={'dpi': 72, 'bbox_inches': 'tight'}"


def executed(path: Path) -> nbformat.NotebookNode:
    """The notebook after a run in this interpreter, with no record of the time or the machine."""
    notebook = nbformat.read(path, as_version=4)
    metadata = notebook.metadata.copy()
    # With no directories to search, "python3" is this interpreter and not a kernel of the user's.
    manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
        NotebookClient(
            notebook,
            km=manager,
            timeout=600,
            record_timing=False,
            coalesce_streams=True,
            extra_arguments=[SMALL_FIGURES],
        ).execute(cleanup_kc=True, cwd=folder, env=environment | {"IPYTHONDIR": folder})
    notebook.metadata = metadata
    return notebook


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or NOTEBOOKS):
        text = nbformat.writes(executed(path))
        path.write_text(text + "\n", encoding="utf-8", newline="\n")
        print(f"{path.name}: {len(text) // 1000} kB")
