"""Libraries that come with an extra, and the error that says how to install a missing one."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator
from types import ModuleType

# For each library, its extra and what to ask pip for. Only double quotes suit every shell.
_SOURCES = {
    "arviz": ("arviz", "arviz"),
    "formulaic": ("glm", "formulaic"),
    "graphviz": ("graphviz", "graphviz"),
    "jax": ("jax", "jax"),
    "numcodecs": ("store", '"numcodecs>=0.16" "zarr>=3.1"'),
    "pymc": ("pymc", "pymc"),
    "xarray": ("arviz", "arviz"),
}


def import_extra(module: str, purpose: str) -> ModuleType:
    """Import a library that `purpose` needs, or say how to install it."""
    with importing_extra(module, purpose):
        return importlib.import_module(module)


@contextlib.contextmanager
def importing_extra(module: str, purpose: str) -> Iterator[None]:
    """`import_extra` for import statements."""
    try:
        yield
    except ImportError as error:
        extra, requirement = _SOURCES[module]
        # Not by this project's name: on PyPI, that may be a stranger's package.
        raise ImportError(
            f"{purpose} needs {module}, which could not be imported ({error}). Install it with "
            f'`pip install {requirement}`, or with `pip install ".[{extra}]"` in your clone of ppl.'
        ) from error
