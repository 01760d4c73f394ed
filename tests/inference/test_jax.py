"""`backend="jax"` in `sample`, `find_MAP` and `fit`."""

import collections
import contextlib
import json
import os
import pickle
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppl as pm
from ppl.runner import together
from tests.inference.long_runs import QUIET, assert_same, mixed

pytest.importorskip("jax")

from ppl.compiler.xla.density import Points

JAX = QUIET | {"backend": "jax"}
EXACT = stats.gamma(a=3, scale=1 / 3)


@pytest.fixture(scope="module")
def model():
    with pm.Model() as model:
        pm.Poisson("count", pm.Gamma("rate", alpha=2, beta=1), observed=[0, 1])
    return model


@pytest.fixture
def widths(monkeypatch):
    """How many calls of JAX had each number of points."""
    counts, call = collections.Counter(), Points.__call__
    monkeypatch.setattr(Points, "__call__", lambda f, x: counts.update([len(x)]) or call(f, x))
    return counts


def test_all_chains_share_each_call_and_find_the_posterior(model, widths):
    trace = pm.sample(500, tune=200, model=model, step=pm.NUTS(model=model), **JAX)
    error = pm.mcse(trace.array("rate"))
    assert error < 0.03 and abs(trace["rate"].mean() - EXACT.mean()) < 4 * error
    assert trace.report.n_gradients / 4 <= widths[4] < trace.report.n_gradients / 3
    assert widths[1] < 50


def test_a_seed_fixes_the_draws_with_a_store_or_a_callback(model, tmp_path):
    settings = dict(tune=30, model=model, step=pm.NUTS(model=model), **JAX)
    expected, seen = pm.sample(30, **settings), []
    assert_same(pm.sample(30, callback=lambda trace, draw: seen.append(draw), **settings), expected)
    assert len(seen) == 4 * 60
    pm.sample(10, store=tmp_path, **settings)
    assert_same(pm.sample(30, store=tmp_path, resume=True, **settings), expected)


def test_many_chains_go_in_groups(model, widths, monkeypatch):
    monkeypatch.setattr(together, "WIDEST", 4)
    trace = pm.sample(5, tune=5, chains=8, model=model, step=pm.NUTS(model=model), **JAX)
    assert set(widths) == {1, 4} and len(set(trace.array("rate")[:, -1])) == 8


def test_chains_in_different_steps_follow_the_native_ones():
    with mixed() as model:
        steps = [pm.Slice([model.means, model.p]), pm.Metropolis([model.label, model.flags])]
        traces = [pm.sample(5, tune=5, chains=2, step=steps, **given) for given in (JAX, QUIET)]
    for name in traces[0].varnames:
        assert_allclose(*(trace[name] for trace in traces), rtol=1e-7)


def test_a_failure_in_jax_stops_all_chains(model, monkeypatch):
    call, before = Points.__call__, threading.active_count()
    monkeypatch.setattr(Points, "__call__", lambda f, x: call(f, x) if len(x) == 1 else 1 / 0)
    with pytest.raises(ZeroDivisionError):
        pm.sample(model=model, step=pm.NUTS(model=model), **JAX)
    for thread in threading.enumerate()[before:]:
        thread.join(10)
    assert threading.active_count() <= before


def test_an_interruption_keeps_the_draws_of_every_chain(model):
    def stop(trace, draw):
        if draw.draw_idx == 40:
            raise KeyboardInterrupt

    trace = pm.sample(tune=10, model=model, step=pm.NUTS(model=model), callback=stop, **JAX)
    assert trace.nchains == 4 and 0 < len(trace) <= 31


def test_a_python_step_is_not_entered_by_another_chain_meanwhile(model, caplog):
    inside = []

    class Walk(pm.StepMethod):
        needs_gradient = True

        def step(self, x, context):
            inside.append(new := x + context.rng.normal())
            gain = context.logp(new) - context.logp(x)
            assert len(inside) == 1
            return (x, inside.pop())[bool(gain > -context.rng.exponential())]

    assert len(pm.sample(10, tune=0, model=model, step=Walk(model=model), **JAX)) == 10
    assert "by itself" in caplog.text


def test_find_map(model, widths):
    assert_allclose(pm.find_MAP(model=model, backend="jax")["rate"], 2 / 3, rtol=1e-6)
    assert widths[1] > 3


def test_fit_is_the_native_one(model, widths):
    settings = dict(model=model, random_seed=1, progressbar=False)
    fitted, native = pm.fit(200, backend="jax", **settings), pm.fit(200, **settings)
    assert_allclose(fitted.mean.eval(), native.mean.eval(), rtol=1e-4)
    assert widths[1] > 200 and pickle.loads(pickle.dumps(fitted)).backend == "native"


def test_what_cannot_be_done_is_said(model, caplog, monkeypatch):
    with ThreadPoolExecutor() as pool, pytest.raises(ValueError, match="executor cannot"):
        pm.sample(model=model, executor=pool, **JAX)
    pm.sample(1, tune=1, cores=2, model=model, step=pm.NUTS(model=model), **JAX)
    assert "cores has no effect" in caplog.text
    monkeypatch.setitem(sys.modules, "jax", None)
    with pytest.raises(ImportError, match="pip install jax"):
        pm.sample(model=model, **JAX)


def sharded_fits(devices, *arguments):
    """What `sharded.py` finds in a process for each list of arguments."""
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    environment |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    with contextlib.ExitStack() as stack:
        processes = []
        for given in arguments:
            command = [sys.executable, "-m", "tests.inference.sharded", *given]
            where = dict(cwd=Path(__file__).parents[2], env=environment)
            processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **where))
            stack.callback(processes[-1].kill)
        outputs = [process.communicate(timeout=300)[0] for process in processes]
    assert [process.returncode for process in processes] == [0] * len(processes)
    return [json.loads(next(x for x in text.splitlines() if x[:2] == '{"')) for text in outputs]


def test_four_devices_share_the_rows_and_exchange_only_sums():
    (found,) = sharded_fits(4, [])
    assert found["rows"] == [1025] and found["exchanges"] == ["all-reduce"]
    assert_allclose(found["jax"], found["native"], rtol=1e-11)
    assert_allclose(*found["draws"], rtol=1e-5)


@pytest.mark.skipif(sys.platform != "linux", reason="JAX joins CPU processes through Gloo")
def test_two_processes_share_the_rows_and_must_agree():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
    first, second = sharded_fits(1, [address, "0"], [address, "1"])
    assert first == second and first["rows"] == [2050]
    assert_allclose(first["jax"], first["native"], rtol=1e-11)
    assert_allclose(*first["draws"], rtol=1e-5)
    causes = "different points", "different data", "store cannot"
    assert all(cause in error for cause, error in zip(causes, first["errors"], strict=True))
