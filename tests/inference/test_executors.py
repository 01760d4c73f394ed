import _thread
import contextlib
import logging
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import CancelledError, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
from scipy import stats

import ppl as pm
from ppl.compiler import machine_code
from ppl.graph import constant_value
from ppl.graph.op import own_constant
from ppl.runner import dispatch
from tests.inference.long_runs import CASES, PROCESSES, QUIET, assert_same, normal, wall

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,
            local_directory=str(tmp_path_factory.mktemp("dask")),
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def pool():
    with ProcessPoolExecutor(2, PROCESSES) as pool:
        yield pool


def coin(heads):
    if heads == "crash":
        psutil.Process().kill()
    with pm.Model() as model:
        pm.Binomial("y", n=20, p=pm.Beta("theta", 2, 3), observed=heads)
    return model


@pytest.mark.parametrize("case", CASES)
def test_every_step_gives_the_local_draws_on_a_cluster(case, client):
    model, settings = CASES[case]()
    settings |= dict(draws=50, tune=150, chains=2, model=model, **QUIET)
    assert_same(pm.sample(**settings, executor=client), pm.sample(**settings))


def test_a_run_begun_here_is_retried_and_extended_on_a_cluster(client, tmp_path, capsys):
    settings = dict(tune=200, chains=1, model=wall(), **QUIET)
    pm.sample(1, store=tmp_path, **settings)
    settings |= {"target_ess": 1e4, "max_draws": 1200}
    trace = pm.sample(store=tmp_path, resume=True, executor=client, **settings | {"progressbar": 1})
    assert (trace.report.n_tune, len(trace)) == (400, 1200)
    assert_same(trace, pm.sample(**settings))
    assert "100% 1,400/1,400" in capsys.readouterr().err


@pytest.mark.parametrize(("remote", "stored"), [(True, False), (False, True), (True, True)])
def test_several_chains_are_retried_and_extended_as_in_memory(remote, stored, pool, tmp_path):
    settings = dict(draws=400, tune=100, chains=3, target_ess=1e4, max_draws=500, model=wall())
    settings |= QUIET
    expected = pm.sample(**settings)
    assert expected.report.n_tune == 200 and len(expected) == 500
    settings |= {"executor": pool if remote else None, "store": tmp_path if stored else None}
    trace = pm.sample(**settings)
    assert_same(trace, expected)
    assert trace.report.n_gradients == expected.report.n_gradients
    if stored:
        assert_same(pm.load_trace(tmp_path), expected)
        assert_same(pm.sample(**settings, resume=True), expected)


def test_many_fits_on_a_cluster_are_the_local_ones(client):
    def build(shift):
        with pm.Model() as model:
            pm.Normal("x", 1 / shift)
        return model

    settings = dict(draws=20, tune=20, **QUIET)
    there = pm.sample_many(build, [1, 0, 2], client, **settings)
    here = pm.sample_many(build, [1, 0, 2], **settings)
    assert isinstance(there[1], ZeroDivisionError) and "in build" in there[1].__notes__[0]
    assert_same(there[0], here[0])
    assert_same(there[2], here[2])


@pytest.mark.parametrize("kind", ["pool", "client"])
def test_a_worker_that_is_killed_costs_a_retry(kind, request, tmp_path):
    flag, parent = tmp_path / "killed", os.getpid()

    class Dying(pm.StepMethod):
        def step(self, x, context):
            if context.draw == 70 and os.getpid() != parent and not flag.exists():
                flag.touch()
                psutil.Process().kill()
            return context.rng.normal(size=1)

    with normal() as model:
        settings = dict(draws=60, tune=40, chains=3, step=Dying([model.mu]), **QUIET)
        trace = pm.sample(**settings, executor=request.getfixturevalue(kind))
        assert flag.exists()
        assert_same(trace, pm.sample(**settings))


ONE_PROCESS = """
import sys, time, distributed
here = "127.0.0.1"
cluster = distributed.LocalCluster(
    n_workers=1, processes=False, protocol="tcp://", host=here, local_directory=sys.argv[1],
    dashboard_address=f"{here}:0", worker_dashboard_address=f"{here}:0", silence_logs=50,
)
print(cluster.scheduler_address, flush=True)
time.sleep(300)
"""


@pytest.mark.parametrize("case", ["crash", "crash behind an executor", "close"])
def test_fits_end_with_the_cause_when_the_scheduler_is_gone(case, tmp_path):
    from distributed import Client

    def build(dataset):
        if case == "close":
            cluster = sys.modules["__main__"].cluster
            cluster.sync(cluster.scheduler.close)
            threading.Event().wait()
        os._exit(1)

    def fit():
        executor = client.get_executor(pure=False) if "executor" in case else client
        found.extend(pm.sample_many(build, [1, 2], executor, **QUIET))

    command, pipe = [sys.executable, "-c", ONE_PROCESS, tmp_path], subprocess.PIPE
    with contextlib.ExitStack() as stack:
        host = stack.enter_context(subprocess.Popen(command, stdout=pipe, cwd=ROOT))
        stack.callback(host.kill)
        address = host.stdout.readline().decode().strip()
        client = stack.enter_context(Client(address, timeout=5, set_as_default=False))
        found, caller = [], threading.Thread(target=fit, daemon=True)
        caller.start()
        caller.join(60)
        assert [type(outcome) for outcome in found] == [ConnectionError] * 2
        with pytest.raises(ConnectionError, match="lost its scheduler"):
            pm.sample(model=coin(1), executor=client, **QUIET)


def test_the_data_travel_once_to_a_worker(monkeypatch):
    monkeypatch.setattr(dispatch, "usable_cores", lambda: 1)
    sizes = []

    class Counting(Executor):
        def submit(self, function, *arguments):
            sizes.append(sum(len(x) for x in arguments if isinstance(x, bytes)))
            return threads.submit(function, *arguments)

    y = np.random.default_rng(0).normal(size=200_000)
    with ThreadPoolExecutor(1) as threads, pm.Model():
        pm.Normal("y", pm.Normal("mu"), 1, observed=y)
        assert_same(pm.sample(executor=Counting(), **QUIET), pm.sample(**QUIET))
        assert_same(pm.sample(executor=threads, **QUIET), pm.sample(**QUIET))
    assert len(sizes) > 8 and y.nbytes < sum(sizes) < 1.5 * y.nbytes


def test_errors_around_an_executor_name_their_cause(pool):
    class Failing(pm.StepMethod):
        def step(self, x, context):
            raise ArithmeticError("in my step")

    with normal():
        with pytest.raises(ArithmeticError, match="in my step"):
            pm.sample(step=Failing(), executor=pool, **QUIET)
        step = Failing()
        step.lock = threading.Lock()
        with pytest.raises(TypeError, match=r"cannot be sent to the executor's workers.*lock"):
            pm.sample(step=step, executor=pool, **QUIET)
        with pytest.raises(TypeError, match="executor must be"):
            pm.sample(executor=ProcessPoolExecutor)
        with pytest.raises(ValueError, match="callback cannot be used"):
            pm.sample(executor=pool, callback=print)
        pool.shutdown()
        with pytest.raises(RuntimeError, match="after shutdown"):
            pm.sample(executor=pool, **QUIET)


def test_many_fits_come_in_order_with_their_own_posteriors_and_errors(caplog):
    datasets = [3, 17, "many", 10, 25]
    traces = pm.sample_many(coin, iter(datasets), **QUIET)
    for heads, trace in zip(datasets, traces, strict=True):
        if heads in ("many", 25):
            assert isinstance(trace, TypeError | ValueError | pm.SamplingError)
        else:
            exact = stats.beta(2 + heads, 23 - heads)
            assert abs(trace["theta"].mean() - exact.mean()) < 4 * pm.mcse(trace.array("theta"))
    assert "2 of 5 fits (2, 4) failed" in caplog.text


def test_fits_have_their_own_streams_whatever_the_cores_and_share_their_code():
    def build(seed):
        return normal(np.random.default_rng(seed).normal(size=50), np.linspace(0, 1, 50))

    settings = dict(draws=20, tune=50, **QUIET)
    with pm.Model() as outer:
        one = pm.sample_many(build, [0, 0], cores=1, **settings)
    compiled = machine_code._load.cache_info().misses
    more = pm.sample_many(build, [0, 0, 1, 2], cores=3, **settings)
    assert machine_code._load.cache_info().misses == compiled and not outer.free_RVs
    assert_same(one[1], more[1])
    assert not np.array_equal(one[0]["mu"], one[1]["mu"])

    settings |= {"random_seed": [5], "step": pm.Slice}
    (listed,) = pm.sample_many(build, [1], **settings)
    with build(1):
        assert_same(listed, pm.sample(**settings | {"random_seed": 5, "step": pm.Slice()}))


def test_a_fit_that_kills_its_worker_loses_no_others(pool):
    traces = pm.sample_many(coin, [1, 2, 3, "crash", 5, 6, 7], pool, draws=10, tune=10, **QUIET)
    assert [isinstance(trace, pm.Trace) for trace in traces] == [1, 1, 1, 0, 1, 1, 1]
    assert "when it ran alone" in traces[3].__notes__[-1]


def test_ctrl_c_keeps_the_finished_fits_and_stops_the_running_one(tmp_path):
    def build(heads):
        if heads == 3:
            threading.Timer(0.3, _thread.interrupt_main).start()
            started.set()
        return coin(heads)

    class Waiting(pm.StepMethod):
        def step(self, x, context):
            never.wait(0.05 * started.is_set())
            return x

    started, never = threading.Event(), threading.Event()
    traces = pm.sample_many(build, [1, 2, 3, 4], cores=1, step=Waiting, draws=200, **QUIET)
    assert [type(trace) for trace in traces] == [pm.Trace] * 2 + [CancelledError] * 2


def test_a_study_with_a_store_goes_on_where_it_stopped(tmp_path):
    settings = dict(tune=20, store=tmp_path, resume=True, target_accept=0.8, **QUIET)
    settings["random_seed"] = None
    (first,) = pm.sample_many(coin, [3], draws=10, **settings)
    longer = pm.sample_many(coin, [3, 4], draws=20, **settings)
    assert_same(longer[0][:10], first)
    assert_same(pm.load_trace(tmp_path / "1"), longer[1])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"datasets": {"a": 1}}, r"data.values\(\)"),
        ({"build": coin(1)}, "build must be a function"),
        ({"random_seed": [1, 2]}, "2 seeds for 1 datasets"),
        ({"step": pm.Slice(model=coin(1))}, "give a function"),
    ],
)
def test_bad_arguments_of_sample_many_are_refused(arguments, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        pm.sample_many(**{"build": coin, "datasets": [1]} | arguments)


def test_constants_do_not_depend_on_the_process_that_holds_them():
    repeated = own_constant(np.broadcast_to(7.5, (3,)))
    dense = own_constant(np.full(3, 7.5))
    assert constant_value(dense).strides == (8,)
    assert pickle.loads(pickle.dumps([repeated, dense]))[0] is repeated
