import sys

import pytest

from ppl.common import control_groups, memory, progress, threads


@pytest.fixture
def confine(tmp_path, monkeypatch):
    def write(membership, files):
        for name, text in (files | {"own": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(control_groups, "MOUNT", tmp_path)
    monkeypatch.setattr(control_groups, "MEMBERSHIP", tmp_path / "own")
    monkeypatch.setattr("loky.cpu_count", lambda: 7)
    monkeypatch.setattr("os.sched_getaffinity", lambda process: range(7), raising=False)
    return write


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": 4000}),
        ("0::/a/b", {"memory.max": 9000, "a/memory.max": 4000, "a/b/memory.max": "max"}),
        ("5:cpu:/b\n4:memory:/docker/a", {"memory/memory.limit_in_bytes": 4000}),
        (
            "4:memory:/a\n0::/",
            {"memory/memory.limit_in_bytes": 2**63 - 4096, "memory/a/memory.limit_in_bytes": 4000},
        ),
    ],
)
def test_the_least_memory_limit_above_the_process_counts(confine, membership, files):
    confine(membership, files | {"other/memory.max": 8, "memory/b/memory.limit_in_bytes": 8})
    assert memory.memory_limit() == 3000


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("", {}, 7),
        ("0::/", {"cpu.max": "max 100000"}, 7),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "500000 100000"}, 3),
        ("3:cpu,cpuacct:/a", {"cpu/a/cpu.cfs_quota_us": 200, "cpu/a/cpu.cfs_period_us": 100}, 2),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100}, 7),
    ],
)
def test_threads_keep_to_the_quota(confine, membership, files, cores):
    confine(membership, files)
    assert threads.usable_cores() == cores
    assert [threads.usable_cores(n) for n in (1, 4, 6)] == [min(n, cores) for n in (1, 4, 6)]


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
