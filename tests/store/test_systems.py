"""A store among other programs: readers on Windows, backups, forks and power cuts."""

import errno
import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import ppl as pm
from ppl.common import files
from ppl.store import StoreError
from ppl.store.lock import locked
from tests.inference.long_runs import QUIET, assert_same, normal, wall

unix = pytest.mark.skipif(sys.platform == "win32", reason="uses a call that Windows lacks")
ONES = pm.Trace({"z": np.ones((1, 4))})


def whole_life(root):
    """A run that is extended, retried after divergences, read, and overwritten."""
    settings = dict(tune=100, chains=1, model=wall(), **QUIET)
    pm.sample(1, store=root, **settings)
    assert pm.sample(600, store=root, resume=True, **settings).report.n_tune == 200
    assert_same(pm.load_trace(root), pm.sample(600, **settings))
    (root / "posterior" / "notes.txt").touch()
    pm.save_trace(ONES, root, overwrite=True)
    assert_same(pm.load_trace(root), ONES)
    assert (root / "posterior" / "notes.txt").exists()
    assert {path.name for path in (root / "ppl").rglob("*")} == {"labels.json", "lock", "parked"}


def in_use(path):
    error = PermissionError(errno.EACCES, "In use", str(path))
    error.winerror = 32
    return error


def test_every_file_may_be_in_use_at_first(tmp_path, monkeypatch):
    busy, refusals = set(), set()

    def refuse_every_other_try(owner, name):
        real = getattr(owner, name)

        def call(path, *arguments, **options):
            if tmp_path in Path(path).parents:
                busy.symmetric_difference_update([key := (name, str(path))])
                if key in busy:
                    refusals.add(name)
                    raise in_use(path)
            return real(path, *arguments, **options)

        monkeypatch.setattr(owner, name, call)

    monkeypatch.setattr(os, "fsync", lambda file: None)
    for call in (os, "replace"), (os, "rename"), (os, "unlink"), (Path, "open"):
        refuse_every_other_try(*call)
    whole_life(tmp_path / "fit")
    assert refusals == {"replace", "rename", "unlink", "open"}


@pytest.mark.parametrize("name", ["zarr.json", "posterior/mu/c.0.0", "ppl/state-*"])
def test_a_run_and_an_overwrite_wait_for_a_reader(tmp_path, name):
    settings = dict(tune=5, chains=1, model=normal(), store=tmp_path, resume=True, **QUIET)
    pm.sample(5, **settings)
    for write in lambda: pm.sample(9, **settings), lambda: pm.save_trace(ONES, tmp_path, True):
        with next(tmp_path.glob(name)).open("rb") as file:
            (reader := threading.Timer(0.5, file.close)).start()
            write()
            reader.cancel()
    assert_same(pm.load_trace(tmp_path), ONES)


def test_a_file_that_stays_in_use_ends_the_run_with_the_cause(tmp_path, monkeypatch):
    settings = dict(tune=5, chains=1, model=normal(), store=tmp_path, resume=True, **QUIET)
    first = pm.sample(5, **settings)

    def replace(source, target):
        raise in_use(target)

    monkeypatch.setattr(files, "PATIENCE", 0.01)
    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises(PermissionError, match=r"Another program may have the file open.\n.*resume"):
        pm.sample(9, **settings)
    assert_same(pm.load_trace(tmp_path), first)


@unix
def test_names_reach_the_disk_before_the_manifest_and_that_before_any_deletion(
    tmp_path, monkeypatch
):
    root, unsynced, commits = tmp_path / "new" / "fit", {}, []
    mkdir, rename, replace, unlink = os.mkdir, os.rename, os.replace, os.unlink

    def name(path):
        unsynced[Path(path).parent.stat().st_ino] = path

    def inodes():
        return {path.stat().st_ino for path in (tmp_path, *tmp_path.rglob("*")) if path.is_dir()}

    def put(source, target):
        if target == root / "zarr.json":
            commits.append([path for inode, path in unsynced.items() if inode in inodes()])
        # ppl reads an array's metadata from the manifest, so the earlier copy beside it will do.
        is_copy = target.name == "zarr.json" and target.parent != root and target.exists()
        replace(source, target)
        if not is_copy:
            name(target)

    def delete(path):
        assert root / "zarr.json" not in unsynced.values()
        unlink(path)

    pm.sample(1, tune=1, model=wall(), **QUIET)  # writes the cache of kernels
    monkeypatch.setattr(os, "mkdir", lambda path, *mode: (mkdir(path, *mode), name(path)))
    monkeypatch.setattr(os, "rename", lambda source, target: (rename(source, target), name(target)))
    monkeypatch.setattr(os, "replace", put)
    monkeypatch.setattr(os, "unlink", delete)
    monkeypatch.setattr(os, "fsync", lambda file: unsynced.pop(os.fstat(file).st_ino, None))
    whole_life(root)
    assert len(commits) > 5 and not any(commits)


def test_a_backup_by_the_writer_neither_fails_nor_unlocks(tmp_path):
    root = Path(pm.save_trace(ONES, tmp_path / "fit"))
    other = "import sys, ppl as pm; pm.save_trace(pm.load_trace(sys.argv[1]), sys.argv[1], True)"
    with locked(root):
        backup = shutil.copytree(root, tmp_path / "backup")
        command = [sys.executable, "-c", other, root]
        done = subprocess.run(command, cwd=Path(pm.__file__).parents[1], capture_output=True)
        pm.save_trace(ONES, backup, overwrite=True)
    assert b"another run is writing" in done.stderr
    pm.save_trace(ONES, root, overwrite=True)


def test_a_writer_of_an_earlier_release_keeps_its_store(tmp_path):
    pm.save_trace(ONES, tmp_path)
    earlier = (
        "import sqlite3, sys; lock = sqlite3.connect(sys.argv[1], isolation_level=None);"
        "lock.execute('BEGIN EXCLUSIVE'); print(flush=True); sys.stdin.read()"
    )
    command = [sys.executable, "-c", earlier, tmp_path / "ppl" / "lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        with pytest.raises(StoreError, match="another run is writing"):
            pm.save_trace(ONES, tmp_path, overwrite=True)
    pm.save_trace(ONES, tmp_path, overwrite=True)


@unix
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_worker_neither_frees_the_lock_nor_keeps_it_after_a_crash(tmp_path):
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def run():
        with locked(tmp_path):
            is_worker = not os.fork()
            if not is_worker:
                threading.Event().wait()
        theirs.send("out of the block")
        theirs.poll(60)

    (crashing := context.Process(target=run)).start()
    try:
        assert ours.poll(60)
        with pytest.raises(StoreError, match="another run is writing"):
            pm.save_trace(ONES, tmp_path)
        crashing.kill()
        crashing.join()
        pm.save_trace(ONES, tmp_path)
    finally:
        crashing.kill()
        ours.send("done")


@unix
def test_a_file_system_without_locks_is_named(tmp_path, monkeypatch):
    def flock(descriptor, operation):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr("fcntl.flock", flock)
    with pytest.raises(StoreError, match="needs a file system with locks"):
        pm.save_trace(ONES, tmp_path)
