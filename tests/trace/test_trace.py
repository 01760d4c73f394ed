import copy
import pickle
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ppl as pm
from ppl.trace import Predictive, Report, Trace

A = np.arange(300.0).reshape(2, 50, 3)
S = np.arange(1.0, 101.0).reshape(2, 50)


@pytest.fixture
def trace():
    return Trace(
        {"a": A.copy(), "s_log__": np.log(S), "s": S.copy()},
        {"diverging": S == 7, "energy": -S, "model_logp": 2 * S},
        dims={"a": "city"},
        coords={"city": ["Oslo", "Rome", "Lima"]},
        report=Report(n_tune=30, n_draws=50, t_sampling=0.5),
    )


def test_chains_come_end_to_end(trace):
    assert (len(trace), trace.nchains, trace.chains) == (50, 2, [0, 1])
    assert trace.varnames == ["a", "s_log__", "s"]
    assert isinstance(trace, pm.MultiTrace)
    assert_array_equal(trace["a"], np.concatenate(A))
    assert_array_equal(trace.a, trace["a"])
    assert trace["diverging"].nonzero()[0].tolist() == [6]


@pytest.mark.parametrize("window", [np.s_[10:], np.s_[::5], np.s_[-7:40], np.s_[::-1], np.s_[60:]])
def test_slices_act_on_each_chain(trace, window):
    expected = np.concatenate([chain[window] for chain in A])
    assert_array_equal(trace[window]["a"], expected)
    assert_array_equal(trace["a", window], expected)
    assert 2 * len(trace[window]) == len(expected) == len(trace[window]["energy"])


def test_points_come_from_the_last_chain(trace):
    assert trace[0]["s"] == 51
    assert trace[-1]["s"] == 100
    assert trace.point(3, chain=0)["s"] == 4
    assert [point["s"] for point in trace] == S[1].tolist()
    assert [point["s"] for point in trace.points()] == S.ravel().tolist()
    with pytest.raises(IndexError, match="50"):
        trace[50]


def test_get_values(trace):
    assert_array_equal(trace.get_values("a", combine=False), A)
    assert_array_equal(trace.get_values("s", burn=48, chains=[1, 0]), [99, 100, 49, 50])
    assert_array_equal(trace.get_values("s", thin=25, chains=1), [51, 76])
    assert [x.shape for x in trace.get_values("s", squeeze=False)] == [(100,)]
    assert_array_equal(trace.get_sampler_stats("energy", burn=49), [-50, -100])


def test_chains_are_chosen_by_their_numbers():
    trace = Trace({"s": S}, chains=[5, 6])
    assert_array_equal(trace.get_values("s", chains=6), S[1])
    assert_array_equal(pm.trace_to_dataframe(trace, chains=6)["s"], S[1])
    assert trace.posterior.chain.values.tolist() == [5, 6]
    with pytest.raises(KeyError, match="chain 0"):
        trace.get_values("s", chains=0)


def test_unknown_names_say_what_there_is(trace):
    with pytest.raises(KeyError, match=r"'energi'.*Available: energy"):
        trace["energi"]
    assert not hasattr(trace, "nope")
    with pytest.raises(TypeError, match="indexed by"):
        trace[1.5]


def test_arrays_that_do_not_match_are_refused():
    with pytest.raises(ValueError, match=r"'b' has \(2, 49\)"):
        Trace({"a": A, "b": S[:, 1:]})


def test_statistics_of_several_steps_have_a_column_each():
    steps = [{"accepted": S > 1, "diverging": S == 1}, {"accepted": S > 2, "diverging": S == 9}]
    trace = Trace({"s": S}, [*steps, {"energy": S}])
    assert trace["accepted"].sum(axis=0).tolist() == [99, 98]
    assert trace["energy"].shape == (100,)
    assert trace.sample_stats.diverging.shape == (2, 50)
    assert trace.sample_stats.diverging.sum() == 2


def test_changing_a_small_result_leaves_the_trace_alone(trace):
    trace["a"][:] = 0
    trace[0]["a"][:] = 0
    trace.get_values("a", combine=False)[0][:] = 0
    assert_array_equal(trace.array("a"), A)


def test_a_big_variable_is_a_read_only_view():
    big = np.zeros((2, 500, 4000))
    trace = Trace({"x": big})
    for view in (trace["x"], trace.get_values("x", combine=False)[1], trace.posterior.x.values):
        assert np.shares_memory(view, big)
        assert not view.flags.writeable
    tracemalloc.start()
    repr(trace[100::2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < big.nbytes / 100


def test_arrays_on_disk_are_read_only_when_asked_for():
    class OnDisk:
        shape, dtype, reads = A.shape, A.dtype, 0

        def __getitem__(self, key):
            self.reads += 1
            return A[key]

        def __array__(self, dtype=None, copy=None):
            return self[:]

    stored = OnDisk()
    trace = Trace({"a": stored, "s": S})
    repr(trace), pm.summary(trace, "s")
    assert stored.reads == 0
    assert_array_equal(trace["a"], np.concatenate(A))
    assert pm.summary(trace).loc["a[0]", "mean"] == A[..., 0].mean()


def test_add_and_remove_values(trace):
    assert "n" not in trace.posterior
    trace.add_values({"n": np.arange(100)})
    assert_array_equal(trace.posterior["n"][1], np.arange(50, 100))
    with pytest.raises(ValueError, match="overwrite"):
        trace.add_values({"n": np.zeros(100)})
    with pytest.raises(ValueError, match="'bad' needs 100"):
        trace.add_values({"good": np.zeros(100), "bad": np.zeros(50)})
    trace.remove_values("n")
    assert trace.varnames == ["a", "s_log__", "s"]


def test_a_copy_or_slice_has_its_own_variables(trace):
    for other in (trace[:], copy.copy(trace), copy.deepcopy(trace)):
        other.remove_values("a")
        other.report.warnings.append("!")
    assert "a" in trace
    assert trace.report.ok


def test_append_continues_each_chain(trace):
    trace.append(trace[:10])
    assert_array_equal(trace.array("s"), np.hstack([S, S[:, :10]]))
    assert trace.sample_stats.energy.shape == (2, 60)
    with pytest.raises(ValueError, match="'a'"):
        trace.append(Trace({"s": S}))
    assert len(trace) == 60


def test_pickle_keeps_everything_and_needs_no_xarray(trace):
    trace.posterior["double"] = 2 * trace.posterior["a"]
    data = pickle.dumps(trace)
    assert b"xarray" not in data
    loaded = pickle.loads(data)
    assert_array_equal(loaded["double"], 2 * np.concatenate(A))
    assert_array_equal(loaded["energy"], trace["energy"])
    assert loaded.report.n_tune == 30
    assert "double[Lima]" in pm.summary(loaded).index


def test_reads_like_an_inference_data(trace):
    assert list(trace.posterior.data_vars) == ["a", "s"]
    assert trace.posterior["a"].dims == ("chain", "draw", "city")
    assert_array_equal(trace.posterior.a.sel(city="Rome"), A[..., 1])
    assert trace.posterior.a.stack(sample=("chain", "draw")).shape == (3, 100)
    assert_array_equal(trace["sample_stats"]["lp"], 2 * S)


def test_a_variable_assigned_to_the_posterior_is_kept(trace):
    trace.posterior["gap"] = trace.posterior.a.sel(city="Lima", drop=True) - trace.posterior.s
    assert_array_equal(trace[10:]["gap"], (A[..., 2] - S)[:, 10:].ravel())
    trace.posterior["s"] = -trace.posterior["s"]
    assert pm.summary(trace).loc["s", "mean"] == -50.5


def test_the_posterior_can_be_relabelled(trace):
    trace.posterior = trace.posterior.rename(a="b").assign_coords(city=["x", "y", "z"])
    assert list(pm.summary(trace).index) == ["b[x]", "b[y]", "b[z]", "s"]
    with pytest.raises(ValueError, match="draws"):
        trace.posterior = trace.posterior.isel(draw=[0])


def test_extend_adds_groups_that_follow_a_slice(trace):
    result = Predictive({"y": S.ravel()}, {"posterior_predictive": {"y": S}})
    trace.extend(pickle.loads(pickle.dumps(result)))
    other = Predictive({}, {"posterior_predictive": {"y": -S}, "prior": {"s": S[:1]}})
    trace.extend(other, join="left")
    assert_array_equal(trace.posterior_predictive["y"], S)
    assert_array_equal(trace[10:].posterior_predictive["y"], S[:, 10:])
    assert trace[10:].prior["s"].shape == (1, 50)
    trace.extend(other)
    assert_array_equal(trace.posterior_predictive["y"], -S)
    with pytest.raises(TypeError, match="dict"):
        trace.extend({"y": S})


@pytest.mark.parametrize("module", ["xarray", "arviz"])
def test_a_missing_extra_gives_the_install_command(trace, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r"pip install .*arviz") as error:
        trace.posterior if module == "xarray" else pm.to_inference_data(trace)
    assert "ppl[" not in str(error.value)


def test_names_stay_text_in_the_reprs():
    name = "<script>\x1b[31m$x$"
    trace = Trace({name: A}, dims={name: "<b>"}, report=Report(warnings=["<i>low</i>"]))
    html = trace._repr_html_()
    assert "&lt;script&gt;" in html
    assert not any(tag in html for tag in ("<script>", "<i>", "<b></td>"))
    assert "\x1b" not in repr(trace)
    assert "2 chains of 50 draws" in repr(trace)


def test_dataframe_columns(trace):
    trace.add_values({"m": np.arange(400).reshape(100, 2, 2)})
    frame = pm.trace_to_dataframe(trace)
    assert list(frame) == ["a__0", "a__1", "a__2", "s", "m__0_0", "m__0_1", "m__1_0", "m__1_1"]
    assert_array_equal(frame["m__0_1"], np.arange(1, 400, 4))
    assert frame["m__0_1"].dtype.kind == "i"
    assert "s_log__" in pm.trace_to_dataframe(trace, include_transformed=True)
