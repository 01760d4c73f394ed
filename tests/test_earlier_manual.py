"""Programs that follow an earlier manual keep running."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from tests.test_docs import BLOCK, ROOT, python_blocks

SAMPLE = Path(__file__).with_name("manual_b943c04.md").read_text(encoding="utf-8")
_, *PARTS = re.split(r"^# (\S+\.(?:md|py))$", SAMPLE, flags=re.MULTILINE)
PAGES = {page: BLOCK.findall(text) for page, text in zip(PARTS[::2], PARTS[1::2], strict=True)}


def not_run_elsewhere(page):
    """The page's blocks, up to the last that today's manual lacks. `test_docs.py` runs the rest."""
    path, today = ROOT / page, []
    if path.exists():
        today = [path.read_text("utf-8")] if path.suffix == ".py" else python_blocks(path)
    kept, blocks = {block.strip() for block in today}, list(PAGES[page])
    while blocks and blocks[-1].strip() in kept:
        blocks.pop()
    return blocks


@pytest.mark.parametrize("page", [page for page in PAGES if not_run_elsewhere(page)])
def test_code_of_a_page_that_has_since_changed_still_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    try:
        with plt.rc_context():
            for number, source in enumerate(not_run_elsewhere(page), 1):
                exec(compile(source, f"block {number} of {page}", "exec"), namespace)
    finally:
        plt.close("all")
