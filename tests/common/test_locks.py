import contextlib
import os
import signal
import sys
import threading

import lazy_loader
import pytest

import ppl as pm
from ppl.common.extras import import_extra
from ppl.distributions import user_random
from ppl.graph import AUTOGRAD_LOCK
from ppl.model import Joint
from ppl.native import LLVM_LOCK
from ppl.steps.chain import RUNNER

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows has no fork"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]


def fit():
    with pm.Model():
        pm.Normal("y", pm.math.tanh(pm.Gumbel("x", 0, 1)), 1, observed=0.5)
        pm.sample(2, tune=2, chains=1, progressbar=False, compute_convergence_checks=False)


def test_a_process_forked_while_another_thread_holds_every_lock_can_fit():
    pm.sample(1, tune=1, model=_plain(), progressbar=False, compute_convergence_checks=False)
    held, forked, compiled = threading.Event(), threading.Event(), []
    locks = [AUTOGRAD_LOCK, RUNNER._lock, user_random._GLOBAL_GENERATOR_LOCK]
    locks += [x.lock for x in [Joint.outputs] if hasattr(x, "lock")]  # Python 3.11

    def hold():
        with contextlib.ExitStack() as stack:
            for lock in locks:
                stack.enter_context(lock)
            with LLVM_LOCK:
                held.set()
                forked.wait(0.2)
                compiled.append(True)
            forked.wait()

    (thread := threading.Thread(target=hold)).start()
    held.wait()
    if not (child := os.fork()):
        try:
            signal.alarm(60)
            fit()
            os._exit(0 if compiled else 2)  # the fork waited for LLVM
        finally:
            os._exit(1)
    forked.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_fork_waits_for_an_import_that_ppl_began(is_lazy, tmp_path, monkeypatch):
    package = f"slow_{is_lazy}"
    (tmp_path / package).mkdir()
    (tmp_path / package / "slow.py").write_text(
        "import sys, time\nsys.began.set()\ntime.sleep(0.2)\nx = 1"
    )
    load = lazy_loader.attach(package, submod_attrs={"slow": ["x"]})[0]
    begin = (lambda: load("x")) if is_lazy else lambda: import_extra(f"{package}.slow", "A test")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "began", began := threading.Event(), raising=False)
    (thread := threading.Thread(target=begin)).start()
    began.wait()
    if not (child := os.fork()):
        try:
            signal.alarm(20)
            os._exit(load("x") - 1)
        finally:
            os._exit(1)
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


def _plain():
    with pm.Model() as model:
        pm.Normal("x")
    return model
