import sys

import pytest

from ppl.common import memory, progress, threads


@pytest.mark.parametrize("name", ["memory.max", "memory/memory.limit_in_bytes"])
def test_a_containers_memory_limit_counts(name, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "CGROUP", tmp_path)
    (tmp_path / "memory").mkdir()
    (tmp_path / name).write_text("4000\n")
    assert memory.memory_limit() == 3000


def test_many_threads_keep_to_the_quota(monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 7)
    assert [threads.usable_cores(), threads.usable_cores(6), threads.usable_cores(1)] == [7, 6, 1]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_run_shows_its_progress(is_terminal, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr(progress, "LOG_INTERVAL", 0)
    report = progress.Progress(2000)
    report.update(500, "warming {up}")
    report.update(2000, "done", last=True)
    shown = capsys.readouterr().err
    assert "25% 500/2,000" in shown and "(warming {up})" in shown and "100% 2,000/2,000" in shown
    assert ("\r" in shown) == is_terminal and shown.endswith("\n")
