import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import ppl as pm
from ppl.trace import Predictive, Trace, extend, groups, select
from tests.arviz_lines import IS_EARLY, from_dict

M = np.arange(120.0).reshape(2, 10, 2, 3)
S = np.arange(20.0).reshape(2, 10)
LABELS = {
    "dims": {"m": ["side", "year"]},
    "coords": {"side": ["L", "R"], "year": [2001, 2002, 2003]},
}
TRACE = Trace({"m": M, "s_log__": S, "s": S, "s2": S}, **LABELS)
IDATA = from_dict({"m": M, "s": S}, **LABELS)
TREE = IDATA.to_datatree() if IS_EARLY else IDATA


@pytest.mark.parametrize(
    "data",
    [
        TRACE,
        IDATA,
        TREE,
        TREE.posterior,
        IDATA.posterior,
        IDATA.posterior.m.transpose("side", "draw", "year", "chain"),
        TREE.posterior.to_dataset().stack(sample=("chain", "draw")),
        {"m": IDATA.posterior.m},
    ],
)
def test_labelled_inputs_read_alike(data):
    m = select(data, "m")["m"]
    assert_array_equal(m.values, M)
    assert m.labels()[:4] == ["m[L, 2001]", "m[L, 2002]", "m[L, 2003]", "m[R, 2001]"]
    assert [m.label(i) for i in range(6)] == m.labels()
    part = select(data, "m", coords={"side": "R", "year": [2003, 2001], "chain": 1})["m"]
    assert part.labels() == ["m[R, 2003]", "m[R, 2001]"]
    assert_array_equal(part.values, M[1:, :, 1:][..., [2, 0]])


@pytest.mark.parametrize(
    "data",
    [
        [1.0, np.nan, 3.0],
        [1, None, 3],
        np.ma.masked_equal([1, 2, 3], 2),
        pd.Series([1, pd.NA, 3], index=[2, 1, 0], dtype="Int64"),
        pd.DataFrame({"x": [1, np.nan, 3]}),
        {"x": (1, np.nan, 3)},
        [{"x": 1}, {"x": np.nan}, {"x": 3}],
    ],
)
def test_plain_inputs_are_one_chain(data):
    assert_array_equal(select(data)["x"].values, [[1, np.nan, 3]])


@pytest.mark.parametrize(
    ("var_names", "filter_vars", "expected"),
    [
        (None, None, ["m", "s", "s2"]),
        (["s", "m"], None, ["s", "m"]),
        ("~s", None, ["m", "s2"]),
        ("s_log__", None, ["s_log__"]),
        ("s", "like", ["s", "s2"]),
        (["s", "~2"], "like", ["s"]),
        (r"\d$", "regex", ["s2"]),
    ],
)
def test_choosing_variables(var_names, filter_vars, expected):
    assert list(select(TRACE, var_names, filter_vars=filter_vars)) == expected


@pytest.mark.parametrize(
    ("options", "mention"),
    [
        ({"var_names": "z"}, "'z'"),
        ({"var_names": ["s", "~s"]}, "no variable"),
        ({"var_names": "(", "filter_vars": "regex"}, "regular expression"),
        ({"filter_vars": "glob"}, "filter_vars"),
        ({"coords": {"day": 1}}, "'day'"),
        ({"coords": {"side": ["up"]}}, "'up'"),
        ({"group": "prior"}, "'prior'"),
    ],
)
def test_a_bad_choice_is_named(options, mention):
    with pytest.raises(ValueError, match=mention):
        select(TRACE, **options)


@pytest.mark.parametrize("values", [["a", "b"], [[1, 2], [3]], object()])
def test_what_is_not_numbers_is_named(values):
    with pytest.raises((TypeError, ValueError), match="'v'"):
        select({"v": values})


@pytest.mark.parametrize(
    ("shape", "read"),
    [
        ((1000, 3), (1, 1000, 3)),
        ((1000, 3, 2), (1, 1000, 3, 2)),
        ((1000, 1500), (1, 1000, 1500)),
        ((4, 1000), (4, 1000)),
        ((64, 1000, 2), (64, 1000, 2)),
    ],
)
def test_a_long_first_axis_is_draws_and_not_chains(shape, read):
    assert select({"a": np.zeros(shape)})["a"].values.shape == read


def test_awkward_dims_still_give_a_dataset():
    trace = Trace(
        {"cov": np.zeros((1, 5, 2, 2)), "stale": np.zeros((1, 5, 3))},
        dims={"cov": ("k", "k"), "stale": "k"},
        coords={"k": ["x", "y"]},
    )
    assert select(trace)["cov"].labels()[1] == "cov[x, y]"
    assert select(trace)["stale"].labels()[2] == "stale[2]"
    assert trace.posterior["cov"].shape == (1, 5, 2, 2)


def test_export_adds_labels_and_plain_predictive_draws():
    idata = pm.to_inference_data(
        TRACE,
        posterior_predictive={"y": np.arange(40).reshape(20, 2)},
        prior={"s": np.zeros(7)},
        dims={"y": "row"},
        coords={"row": ["p", "q"]},
    )
    assert_array_equal(idata.posterior_predictive.y.sel(row="q", chain=1), np.arange(21, 40, 2))
    assert idata.prior.s.shape == (1, 7)
    assert "s_log__" not in idata.posterior
    with pytest.raises(ValueError, match="'m' has length 2 along 'side'"):
        pm.to_inference_data(TRACE, coords={"side": [1, 2, 3]})


@pytest.mark.parametrize("target", [TRACE[:], IDATA.copy()])
def test_extending_replaces_older_predictions(target):
    for values in (S, -S):
        extend(target, Predictive({"y": values.ravel()}, {"posterior_predictive": {"y": values}}))
    assert "posterior_predictive" in groups(target)
    assert_array_equal(target.posterior_predictive.y, -S)
