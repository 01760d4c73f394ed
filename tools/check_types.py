"""Check that mypy and pyright pass the manual's code, and catch typos planted in it.

They run as a user's would: in another folder, on the installed package, with no configuration.
With no argument it checks the first model; name other pages to check those.
"""

import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

FIRST_MODEL = Path(__file__).parents[1] / "docs" / "first-model.md"
BLOCK = re.compile(r"^ *```python\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
CHECKERS = [["mypy"], ["pyright", "--pythonpath", sys.executable]]
TYPOS = {  # the word that the error must name: the right code, and the wrong
    "sumary": ("pm.summary(", "pm.sumary("),
    "expp": ("pm.math.exp(", "pm.math.expp("),
    "summ": ("level + slope", "level.summ() + slope"),
    "sigmaa": ("sigma=0.1", "sigmaa=0.1"),
    "get_valuez": ('trace["slope"]', 'trace.get_valuez("slope")'),
}


def code_of(page: Path) -> str:
    return "\n".join(map(textwrap.dedent, BLOCK.findall(page.read_text(encoding="utf-8"))))


def faults(checker: list[str], folder: Path) -> list[str]:
    scripts = [path.name for path in folder.glob("*.py")]
    command = [sys.executable, "-m", *checker, *scripts]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    errors = [line for line in result.stdout.splitlines() if " error: " in line]
    planted = [line for line in errors if "with_typos.py" in line]
    missed = [word for word in TYPOS if not any(f'"{word}"' in line for line in planted)]
    found = [line for line in errors if line not in planted]
    return found + [f"{checker[0]} missed the typo {word}. {result.stderr}" for word in missed]


def main(pages: list[Path]) -> str | None:
    mistyped = code_of(FIRST_MODEL)
    for right, wrong in TYPOS.values():
        mistyped = mistyped.replace(right, wrong)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "with_typos.py").write_text(mistyped, encoding="utf-8")
        for page in pages:
            script = folder / f"page_{page.stem.replace('-', '_')}.py"
            script.write_text(code_of(page), encoding="utf-8")
        return "\n".join(line for checker in CHECKERS for line in faults(checker, folder)) or None


if __name__ == "__main__":
    sys.exit(main([Path(page) for page in sys.argv[1:]] or [FIRST_MODEL]))
