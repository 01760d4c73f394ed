"""Users' Python code never runs in two threads at once, whatever the route."""

import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import ppl as pm
from ppl.common import threads as turns
from ppl.runner import processes, recording  # noqa: F401 (before `usable_cores` is replaced)
from tests.inference.long_runs import QUIET, assert_same

SHORT = dict(draws=10, tune=10, chains=2, **QUIET)


class Watched:
    """The identity, which counts its calls and those that met another."""

    def __init__(self):
        self.calls, self.overlaps, self._busy = 0, 0, threading.Lock()

    def __call__(self, x):
        self.calls += 1
        if self._busy.acquire(blocking=False):
            time.sleep(2e-4)
            self._busy.release()
        else:
            self.overlaps += 1
        return x


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr(turns, "usable_cores", lambda wanted: 4)


@pytest.mark.parametrize("route", ["sample", "store", "executor", "many", "many on executor"])
@pytest.mark.parametrize("place", ["density", "loop", "deterministic", "step"])
def test_python_code_runs_in_one_thread_at_a_time(route, place, tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "WHOLE_VALUES", 0)  # so chains' threads compute deterministics
    watched = Watched()
    op = pm.as_op(shape=(), gradient=lambda g, x: g)(lambda x: watched(x))

    class Walk(pm.StepMethod):
        def step(self, x, context):
            return watched(x) + context.rng.normal(size=x.size)

    def build(y):
        with pm.Model() as model:
            mean = pm.Normal("mean")
            if place == "loop":
                mean = pm.scan(lambda last: op(mean - last / 3), outputs_info=0.0, n_steps=2)[-1]
            if place == "deterministic":
                pm.Deterministic("copy", op(mean))
            pm.Normal("y", op(mean) if place == "density" else mean, 1, observed=watched(y))
        return model

    with ThreadPoolExecutor(3) as pool:
        settings = SHORT | ({"executor": pool} if "executor" in route else {})
        if route.startswith("many"):
            step = Walk if place == "step" else None
            traces = pm.sample_many(build, [0.0, 1.0], step=step, **settings)
        else:
            with build(0.0):
                step, store = Walk() if place == "step" else None, {"store": tmp_path}.get(route)
                traces = [pm.sample(step=step, store=store, **settings)]
    assert all(len(trace) == 10 for trace in traces)
    assert watched.calls >= 20 and watched.overlaps == 0


def test_smc_calls_a_python_function_from_one_thread_at_a_time():
    watched = Watched()
    with pm.Model():
        pm.Normal("y", pm.as_op(shape=())(lambda x: watched(x))(pm.Normal("x")), 1, observed=0.0)
        pm.sample_smc(30, n_steps=3, chains=2, **QUIET)
    assert watched.calls >= 60 and watched.overlaps == 0


def test_the_turn_of_a_job_is_one_lock_in_a_process():
    turn = turns.Turn()
    assert pickle.loads(pickle.dumps(turn)) is turn


@pytest.mark.parametrize("stored", [False, True])
def test_fits_that_share_a_model_keep_their_own_data(stored, tmp_path):
    samples = [np.arange(3.0 + k) + 5 * k for k in range(4)]
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("level", 0, 50), 2, observed=pm.Data("rows", samples[0]))

    def build(rows):
        pm.set_data({"rows": rows}, model=model)
        time.sleep(0.01)
        return model

    settings = SHORT | {"tune": 3000, "random_seed": [1, 2, 3, 4]}
    traces = pm.sample_many(build, samples, store=tmp_path if stored else None, **settings)
    for seed, (rows, trace) in enumerate(zip(samples, traces, strict=True), 1):
        expected = stats.norm.logpdf(rows, trace.array("level")[..., None], 2)
        np.testing.assert_allclose(trace.log_likelihood["y"], expected)
        assert_same(trace, pm.sample(model=build(rows), **settings | {"random_seed": seed}))
