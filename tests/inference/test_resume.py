import errno
import logging
import os
import shutil
import time
import tracemalloc

import numpy as np
import pytest
import xarray as xr

import ppl as pm
from ppl.runner import recording, stored
from ppl.store import StoreError
from tests.inference.long_runs import (
    CASES,
    PROCESSES,
    QUIET,
    assert_same,
    contents,
    for_each_file,
    normal,
    schools,
    wall,
)


def stop_at(count):
    def callback(trace, draw):
        if len(trace) >= count:
            raise KeyboardInterrupt

    return callback


def every(draws):
    """For `Pace.update`: a commit after every stretch, and stretches of a fixed length."""

    def update(self, *measured):
        self.draws, self.seconds = draws, 0.0

    return update


@pytest.fixture
def save_often(monkeypatch):
    return lambda draws: monkeypatch.setattr(recording.Pace, "update", every(draws))


KILLED = dict(draws=900, tune=900, chains=2, target_accept=0.9, **QUIET)


def run_until_killed(root, pipe):
    recording.Pace.update, os.fsync = every(40), for_each_file(lambda: pipe.send(None))
    pm.sample(**KILLED, model=schools(), store=root, resume=True)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_run_killed_at_twenty_random_moments_ends_with_the_unbroken_draws(tmp_path, save_often):
    save_often(40)
    settings = KILLED | {"model": schools()}
    unbroken = pm.sample(**settings)
    clock = time.perf_counter()
    pm.sample(**settings | {"draws": 40, "tune": 40}, store=tmp_path / "rehearsal")
    # A kill comes at a random time after a random file is written, so at any stage of a commit,
    # and after as much progress on a slow machine as on a fast one.
    delay = (time.perf_counter() - clock) / 100
    rng, root, lengths = np.random.default_rng(1), tmp_path / "store", []
    for kill in range(20):
        files, wait = rng.integers(1, 12 if kill < 10 else 70), rng.uniform(0, delay)
        reader, writer = PROCESSES.Pipe(duplex=False)
        (child := PROCESSES.Process(target=run_until_killed, args=(root, writer))).start()
        writer.close()
        for _ in range(files + 30 * (kill == 1)):
            reader.recv()
        time.sleep(wait)
        child.kill()
        child.join()
        assert child.exitcode < 0
        reader.close()
        if (root / "zarr.json").exists():
            partial = pm.load_trace(root)
            lengths.append(len(partial))
            np.testing.assert_array_equal(
                partial.array("z"), unbroken.array("z")[:, : len(partial)]
            )
    assert 0 in lengths and lengths == sorted(lengths) and 0 < lengths[-1] < 900
    assert xr.open_zarr(root, group="posterior", chunks=None).sizes["draw"] == lengths[-1]
    assert "not finished" in partial.report.warnings[0]
    assert_same(pm.sample(**settings, store=root, resume=True), unbroken)
    assert pm.load_trace(root).report.ok


@pytest.mark.parametrize("case", CASES)
def test_every_step_goes_on_from_warm_up_and_from_the_end(case, tmp_path, save_often, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda file: None)
    save_often(130)

    def run(draws, **more):
        model, settings = CASES[case]()  # built anew, as in another process
        return pm.sample(draws, tune=220, chains=2, model=model, **settings, **QUIET, **more)

    with pytest.raises(KeyboardInterrupt):
        run(20, store=tmp_path, callback=stop_at(150))
    seen = []
    run(20, store=tmp_path, resume=True, callback=lambda trace, draw: seen.append(draw))
    assert seen[0].draw_idx == 146 and [d.draw_idx for d in seen if d.is_last] == [239, 239]
    no_retry = {"callback": lambda trace, draw: None}
    assert_same(run(50, store=tmp_path, resume=True, **no_retry), run(50, **no_retry))


@pytest.mark.parametrize("discard", [True, False])
def test_ctrl_c_keeps_the_finished_draws_and_an_unseeded_run_keeps_its_seed(tmp_path, discard):
    settings = dict(draws=80, tune=30, chains=2, model=normal(), discard_tuned_samples=discard)
    settings |= QUIET | {"random_seed": None, "target_accept": 0.8}
    np.random.seed(3)
    unbroken = pm.sample(**settings)
    np.random.seed(3)
    part = pm.sample(**settings, store=tmp_path, callback=stop_at(71))
    assert part.report.n_draws == 40
    for trace in part, pm.load_trace(tmp_path):
        assert_same(trace, unbroken[: 40 if discard else 70])
    opened = pm.load_trace(tmp_path)
    pm.sample(**settings, store=tmp_path, resume=True, callback=stop_at(60))
    assert_same(opened, part)  # draws that are made again leave the later ones alone
    assert_same(pm.sample(**settings, store=tmp_path, resume=True), unbroken)

    before = contents(tmp_path)
    assert_same(pm.sample(**settings, store=tmp_path, resume=True), unbroken)
    assert_same(pm.sample(**settings | {"draws": 70}, store=tmp_path, resume=True), unbroken[:-10])
    assert contents(tmp_path) == before


def test_a_full_disk_is_reported_and_the_run_goes_on_afterwards(tmp_path, save_often, monkeypatch):
    save_often(50)
    settings = dict(draws=200, tune=50, model=normal(), store=tmp_path, resume=True, **QUIET)
    for room in 3, 75, 20, 40:
        files = iter(range(room))

        def fill(files=files):
            if next(files, None) is None:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        with monkeypatch.context() as patch, pytest.raises(OSError, match="resume=True"):
            patch.setattr(os, "fsync", for_each_file(fill))
            pm.sample(**settings)
    assert len(pm.load_trace(tmp_path)) > 0 and not list(tmp_path.rglob("*.partial"))
    assert_same(pm.sample(**settings), pm.sample(**settings | {"store": None, "resume": False}))


def test_retries_and_target_ess_decide_as_in_the_unbroken_run(tmp_path, caplog):
    settings = dict(tune=200, chains=1, model=wall(), **QUIET)
    assert pm.sample(1, store=tmp_path, **settings).report.n_tune == 200
    opened = pm.load_trace(tmp_path)
    first_draw = opened["z"]
    for more in {"draws": 1000}, {"draws": 1000, "target_ess": 1e4, "max_draws": 1500}:
        resumed = pm.sample(store=tmp_path, resume=True, **settings, **more)
        assert resumed.report.n_tune == 400
        unbroken = pm.sample(**settings, **more)
        assert_same(resumed, unbroken)
        assert_same(pm.load_trace(tmp_path), unbroken)
        assert resumed.report.n_gradients == unbroken.report.n_gradients
    assert len(resumed) == 1500
    shown = xr.open_zarr(tmp_path, group="posterior", chunks=None)
    np.testing.assert_array_equal(shown["z"], unbroken.array("z"))
    np.testing.assert_array_equal(opened["z"], first_draw)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = tmp_path_factory.mktemp("finished")
    pm.sample(20, tune=20, model=normal(), store=root, **QUIET)
    return root


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"resume": False}, "already exists.*resume=True"),
        ({"model": normal(y=(1.0, 2.0, 4.000001))}, "other data: the values of 'y'"),
        ({"model": normal(x=(0.0, 1.0, 3.0))}, "other data: 'y' differs"),
        ({"model": normal(scale=3.0)}, "another model.*'mu' differs"),
        ({"model": normal(factor=3.0)}, "another model.*'twice"),
        ({"model": schools()}, "other free variables"),
        ({"tune": 21}, "tune was 20, and is now 21"),
        ({"chains": 2}, "chains was"),
        ({"random_seed": 2}, "random_seed was"),
        ({"target_accept": 0.9}, r"target_accept of step 1 \(NUTS\) was 0.8"),
        ({"start": {"mu": 1.0}}, "start was"),
        ({"trace": ["mu"]}, "trace was"),
    ],
)
def test_another_run_is_refused_and_the_store_is_untouched(finished, changes, cause):
    before = contents(finished)
    settings = dict(tune=20, model=normal(), store=finished, resume=True, **QUIET)
    with pytest.raises((StoreError, FileExistsError), match=cause):
        pm.sample(40, **settings | changes)
    assert contents(finished) == before


@pytest.mark.parametrize("file", ["ppl/state-*", "sample_stats/energy/c.*", "observed_data/y/c.*"])
def test_a_damaged_store_is_refused_and_untouched(finished, tmp_path, file):
    root = tmp_path / "copy"
    shutil.copytree(finished, root)
    (path,) = root.glob(file)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    before = contents(root)
    with pytest.raises(StoreError, match="is damaged"):
        pm.sample(40, tune=20, model=normal(), store=root, resume=True, **QUIET)
    assert contents(root) == before


def test_a_python_function_that_has_changed_is_noticed(tmp_path):
    def run(draws, power):
        with pm.Model():
            op = pm.as_op()(lambda x: x**power)
            pm.Potential("p", -op(pm.Normal("x")))
            return pm.sample(draws, tune=5, chains=1, store=tmp_path, resume=True, **QUIET)

    run(5, 2)
    assert len(run(8, 2)) == 8
    with pytest.raises(StoreError, match="a Python function in it now gives other values"):
        run(10, 4)


@pytest.mark.parametrize("names", [None, ["fee"]])
def test_a_changed_function_in_a_deterministic_is_noticed(tmp_path, names):
    def run(draws, function):
        with pm.Model():
            pm.Deterministic("fee", pm.as_op(shape=())(lambda x: function(x))(pm.Normal("x")))
            return pm.sample(draws, tune=20, trace=names, store=tmp_path, resume=True, **QUIET)

    run(20, lambda x: 1e-12 * x)
    largest = run(30, lambda x: 1e-12 * x)["fee"].max()
    capped = [] if names else [lambda x: min(1e-12 * x, 0.999 * largest)]  # differs in one draw
    for function in lambda x: 2e-12 * x, *capped:
        with pytest.raises(StoreError, match="function of 'fee' now gives other values"):
            run(40, function)


def test_other_labels_are_refused(tmp_path):
    def run(dim, labels):
        with pm.Model(coords={dim: labels}):
            pm.Normal("x", dims=dim)
            return pm.sample(2, tune=2, store=tmp_path, resume=True, **QUIET)

    run("city", ["Oslo", "Rome"])
    run("city", np.array(["Oslo", "Rome"]))
    with pytest.raises(StoreError, match="other labels of the dimension 'city'"):
        run("city", ["Rome", "Oslo"])
    with pytest.raises(StoreError, match="the dims of 'x'"):
        run("town", ["Oslo", "Rome"])


def test_a_second_writer_is_refused_while_a_reader_sees_the_draws_so_far(tmp_path, save_often):
    save_often(20)
    settings = dict(draws=100, tune=20, chains=1, model=normal(), **QUIET)
    seen = []

    def callback(trace, draw):
        if draw.draw_idx == 90:
            with pytest.raises(StoreError, match="another run is writing"):
                pm.sample(**settings, store=tmp_path, resume=True)
            with pytest.raises(StoreError, match="another run is writing"):
                pm.save_trace(seen_now := pm.load_trace(tmp_path), tmp_path, overwrite=True)
            seen.append(seen_now)

    trace = pm.sample(**settings, store=tmp_path, callback=callback)
    assert len(seen[0]) in (40, 60)
    assert_same(seen[0], trace[: len(seen[0])])


def test_memory_does_not_grow_with_the_draws(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(stored, "BLOCK_BYTES", 2**21)
    monkeypatch.setattr(stored, "SMALL_BYTES", 2**20)
    with pm.Model() as model:
        x = pm.Normal("x")
        pm.Deterministic("wide", x * np.arange(1.0, 101))
    peaks = []
    for draws in 4000, 4000, 40_000:  # the first pays for imports
        settings = QUIET | {"compute_convergence_checks": True, "step": pm.Slice(model=model)}
        tracemalloc.start()
        with caplog.at_level(logging.ERROR, "ppl"):
            trace = pm.sample(
                draws, chains=2, model=model, store=tmp_path / str(len(peaks)), **settings
            )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 2**24  # the draws take 2**26 bytes
    assert trace.report.ok and trace["wide", -5:][:, 1].tolist() == (2 * trace["x", -5:]).tolist()


def test_a_long_trace_is_checked_in_part_but_every_divergence_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "SMALL_BYTES", 2**10)
    values = np.random.default_rng(0).normal(size=(2, 5000)) + np.array([[0], [5]])
    diverging = np.zeros((2, 5000), bool)
    diverging[0, 1:4] = True
    pm.save_trace(pm.Trace({"x": values}, {"diverging": diverging}), tmp_path)
    warnings = "\n".join(stored.bounded_warnings(pm.load_trace(tmp_path)))
    assert "R-hat" in warnings and "1,000 of the 5,000" in warnings and "3 divergences" in warnings


def test_what_cannot_be_stored_or_resumed_says_why(tmp_path):
    class Noting(pm.StepMethod):
        def step(self, x, context):
            self.notes = {"last": x}
            return x

    with normal():
        trace = pm.sample(5, tune=5, **QUIET)
        pm.save_trace(trace, tmp_path / "saved")
        for settings, cause in [
            ({"resume": True}, "needs the store"),
            ({"store": "s3://bucket/run"}, "mounted file system"),
            ({"store": tmp_path, "resume": True}, "not a ppl store"),
            ({"store": tmp_path / "saved", "resume": True}, "no sampler state"),
            ({"store": tmp_path / "a", "trace": trace}, "cannot be continued into a store"),
            ({"store": tmp_path / "b", "step": Noting()}, "keeps a dict as 'self.notes'"),
        ]:
            with pytest.raises((ValueError, TypeError), match=cause):
                pm.sample(5, tune=5, **settings, **QUIET)
