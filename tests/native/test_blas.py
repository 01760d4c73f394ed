import ctypes
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

import ppl as pm
from ppl.native import blas, single_threaded_blas


def threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_the_limit_lasts_until_the_last_of_overlapping_users_leaves():
    import scipy.linalg  # noqa: F401

    first, second = single_threaded_blas(), single_threaded_blas()
    with threadpool_limits(2, user_api="blas"):
        before = threads()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert threads() <= {1}
        second.__exit__(None, None, None)
        assert threads() == before


def test_any_thread_may_set_the_limit_and_any_other_lift_it():
    first, second = single_threaded_blas(), single_threaded_blas()
    with threadpool_limits(2, user_api="blas"), ThreadPoolExecutor(1) as other:
        before = threads()
        other.submit(first.__enter__).result()
        assert other.submit(threads).result() <= {1}
        second.__enter__()
        other.submit(first.__exit__, None, None, None).result()
        second.__exit__(None, None, None)
        assert threads() == before


def test_accelerate_is_held_in_the_thread_of_every_chain(monkeypatch):
    own, seen = threading.local(), set()
    apple = SimpleNamespace(
        BLASGetThreading=lambda: getattr(own, "mode", 0),
        BLASSetThreading=lambda mode: setattr(own, "mode", mode),
    )
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(ctypes, "CDLL", lambda path: SimpleNamespace())  # before macOS 15
        assert blas._accelerate() == []
        patch.setattr(ctypes, "CDLL", lambda path: apple)
        found = blas._accelerate()
    monkeypatch.setattr(blas, "_libraries", lambda scipy_is_loaded: found)

    def note(trace, draw):
        seen.add(apple.BLASGetThreading())

    with pm.Model():
        pm.MvNormal("x", 0, cov=pm.HalfNormal("s") * np.ones((40, 40)) + np.eye(40), shape=40)
        pm.sample(2, pm.Metropolis(), tune=2, chains=2, cores=2, callback=note, random_seed=1)
    assert seen == {1} and apple.BLASGetThreading() == 0
