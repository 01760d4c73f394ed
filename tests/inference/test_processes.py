"""A density with a Python function in it moves to worker processes, with the same draws."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest

import ppl as pm
from ppl.runner import processes
from ppl.runner.pool import Pool
from ppl.runner.remote import Remote
from tests.inference.long_runs import QUIET, assert_same

SHORT = dict(draws=40, tune=40, chains=3, **QUIET)


@pytest.fixture(autouse=True)
def moves_at_once(monkeypatch):
    monkeypatch.setattr(processes, "JUDGED_SECONDS", 0)
    monkeypatch.setattr(processes, "WORTHWHILE_SECONDS", 0)
    monkeypatch.setattr(processes, "usable_cores", lambda wanted: 2)
    monkeypatch.setattr(processes, "Pool", lambda workers: Pool(1))  # which starts sooner
    monkeypatch.setattr(Remote, "has_rehearsed", lambda self: True)  # so the run waits for them
    before = set(psutil.Process().children())
    yield
    left = set(psutil.Process().children()) - before
    assert [x for x in left if "LokyProcess" in " ".join(x.cmdline())] == []


def black_box(function, gradient=None):
    with pm.Model() as model:
        x = pm.Normal("x", shape=2)
        pm.Normal("y", pm.as_op(function, shape=2, gradient=gradient)(x), 1, observed=[1.0, 2.0])
        pm.Deterministic("copy", pm.as_op(np.negative)(x))
    return model


def test_workers_make_the_draws_of_one_core_also_if_one_dies(tmp_path, caplog):
    parent, calls = os.getpid(), []

    def double(x):
        calls.append(None)
        if os.getpid() != parent and len(calls) == 300 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return 2 * x

    model = black_box(double, lambda g, x: 2 * g)
    settings = SHORT | {"draws": 150, "model": model}
    trace = pm.sample(store=tmp_path / "store", **settings)
    here = len(calls)
    assert_same(trace, pm.sample(cores=1, **settings))
    assert (tmp_path / "died").exists() and 3 * here < len(calls) - here
    assert "stay in this process" not in caplog.text


def test_a_workers_exception_reaches_the_caller():
    class Stiff(Exception):
        pass

    parent, calls = os.getpid(), []

    def solve(x):
        calls.append(os.getpid())
        if calls[-1] != parent and calls.count(os.getpid()) > 300:
            raise Stiff
        return x

    with pytest.raises(Stiff):
        pm.sample(model=black_box(solve), **SHORT | {"draws": 1000})


def test_a_function_that_differs_in_a_worker_stays_here(monkeypatch, caplog):
    monkeypatch.setattr(np, "euler_gamma", np.euler_gamma + 1e-9)
    model = black_box(lambda x: np.euler_gamma * x)
    assert_same(pm.sample(model=model, **SHORT), pm.sample(model=model, cores=1, **SHORT))
    assert "other values" in caplog.text


def test_a_function_that_cannot_be_sent_stays_here(caplog):
    lock = threading.Lock()
    model = black_box(lambda x: x + lock.locked())
    assert_same(pm.sample(model=model, **SHORT), pm.sample(model=model, cores=1, **SHORT))
    assert "cannot pickle" in caplog.text


def test_a_short_run_starts_no_workers(monkeypatch):
    monkeypatch.setattr(processes, "WORTHWHILE_SECONDS", 1e6)
    monkeypatch.setattr(processes, "Pool", lambda workers: pytest.fail("workers were started"))
    assert len(pm.sample(model=black_box(np.sin), **SHORT)) == 40


SCRIPT = """
import logging
import numpy as np
import ppl as pm
from ppl.runner import processes, remote

processes.JUDGED_SECONDS = processes.WORTHWHILE_SECONDS = 0
remote.Remote.has_rehearsed = lambda self: True
logging.basicConfig(level=logging.INFO)
print("once")
FACTOR = 2.0

@pm.as_op
def solve(x):
    return FACTOR * x

with pm.Model():
    pm.Normal("y", solve(pm.Normal("x")), 1, observed=1.0)
    a, b = (pm.sample(30, tune=30, cores=n, random_seed=1, progressbar=False) for n in (2, 1))
assert np.array_equal(a["x"], b["x"])
"""


def test_a_script_needs_no_main_guard(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    assert done.stdout == "once\n" and "go on in 2 worker processes" in done.stderr
