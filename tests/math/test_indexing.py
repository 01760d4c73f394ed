"""Indexing and assignment, against NumPy's."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

from ppl import math as m
from ppl.compiler import compile_density
from ppl.graph import Placeholder, Shared
from tests.math.agreement import assert_agrees, reals


@st.composite
def shapes_and_indices(draw):
    """Any mix of integers, slices, new axes, an ellipsis, integer arrays and a mask."""
    shape = draw(arrays.array_shapes(min_dims=1, max_dims=4, max_side=3))
    index = []
    for n in shape:
        places = st.integers(-n, n - 1)
        sizes = st.sampled_from([(2,), (1,), (3, 1), (1, 2)])
        several = draw(arrays.arrays(int, sizes, elements=places))
        several = several % n if several.min() == -1 else several  # it might be pandas' code
        index.append(draw(places | st.slices(n) | st.just(several)))
    if draw(st.booleans()):
        start = draw(st.integers(0, len(shape) - 1))
        lengths = shape[start : start + draw(st.integers(1, 2))]
        mask = np.zeros(lengths, bool)
        mask.flat[draw(st.lists(st.integers(0, mask.size - 1), min_size=1, max_size=2))] = True
        index[start : start + mask.ndim] = [mask]
    if draw(st.booleans()):
        start = draw(st.integers(0, len(index)))
        index[start : start + draw(st.integers(0, 2))] = [Ellipsis]
    for _ in range(draw(st.integers(0, 2))):
        index.insert(draw(st.integers(0, len(index))), None)
    return shape, tuple(index)


@settings(max_examples=300)
@given(shapes_and_indices())
def test_any_index(case):
    shape, index = case
    assert_agrees(lambda x: x[index], reals(*shape), compiled=False, smooth=False)


@given(shapes_and_indices())
def test_indices_known_only_at_run_time(case):
    shape, index = case
    late = [i for i, e in enumerate(index) if np.asarray(e).dtype.kind == "i"]

    def select(x, *indices):
        given = dict(zip(late, indices, strict=True))
        return x[tuple(given.get(i, entry) for i, entry in enumerate(index))]

    assert_agrees(select, reals(*shape), *[index[i] for i in late])


@pytest.mark.parametrize("add", [False, True])
@given(shapes_and_indices(), st.booleans())
def test_assignment(add, case, scalar):
    shape, index = case
    x = reals(*shape)

    def in_place(x, value):
        x = x.copy()
        np.add.at(x, index, value) if add else x.__setitem__(index, value)
        return x

    def assign(x, value):
        return (m.inc_subtensor if add else m.set_subtensor)(x[index], value)

    value = reals(*(() if scalar else x[index].shape), seed=2)
    assert_agrees(assign, x, value, reference=in_place, compiled=len(shape) == 2)


def test_assignment_at_random_places():
    def in_place(x, places):
        x = x.copy()
        x[places] = [7, 8, 9]
        return x

    assert_agrees(
        lambda x, i: m.set_subtensor(x[i], [7, 8, 9]), reals(4), [3, 0, -1], reference=in_place
    )


def test_equal_parts_of_a_constant_are_different_targets():
    zeros = m.zeros(3)
    assert_array_equal(m.set_subtensor(zeros[0], zeros[1] + 5), [5, 0, 0])


@pytest.mark.parametrize(
    "index",
    [
        [2, 0, 2],
        pd.Series([2, 0, 2], index=[9, 8, 7], dtype="Int64"),
        pd.Series(list("cac"), dtype=pd.CategoricalDtype(list("abc"))).cat.codes,
        pd.Categorical([2, 0, 2]),
        pd.Index([2, 0, 2]),
        np.array([2, 0, 2], np.uint8),
        Shared("codes", [2, -3, -1]),
    ],
    ids=lambda index: type(index).__name__,
)
def test_index_in_any_container(index):
    assert_array_equal(m.constant([10, 20, 30])[index].eval(), [30, 10, 30])


@pytest.mark.parametrize("place", [[0, 4], [1, -5], [3, 0]])
def test_random_index_out_of_range_on_any_axis_has_no_density(place):
    x, index = Placeholder("x", (3, 4)), Placeholder("index", (2,), np.int64)
    for term in x[index[0], index[1]], m.set_subtensor(x[index[0], index[1]], 1.0).sum():
        density = compile_density(term, [x], [index])
        assert np.isfinite(density(np.ones(12), [2, -4])[0])
        assert density(np.ones(12), place)[0] == -np.inf


@pytest.mark.parametrize(
    ("index", "error", "message"),
    [
        (3, IndexError, "Index 3 is out of range for effects"),
        ([1, 2, 3], IndexError, "Index 3 .* axis 0 of effects.* count from 0"),
        (([0, 1], [0, -5]), IndexError, "Index -5 .* axis 1 of effects"),
        (Shared("group", [1, 3]), IndexError, "Index 3 .* effects"),
        (([0, 1], [0, 1, 2]), IndexError, "do not broadcast"),
        ((0, 0, 0), IndexError, "Too many indices for effects"),
        ([True, False], IndexError, r"mask of shape \(2,\) does not match effects"),
        ([0.0, 1.0], TypeError, "effects must hold integers"),
        (pd.Series([0, None], dtype="Int64"), TypeError, "missing values"),
        (pd.Series(["a", "b"]), TypeError, "codes"),
        (Placeholder("z", (3,)) > 0, TypeError, "no fixed shape"),
        (slice(Placeholder("change", (), np.int64)), TypeError, "pm.math.switch"),
    ],
    ids=lambda value: "",
)
def test_bad_index_is_explained(index, error, message):
    with pytest.raises(error, match=message):
        Placeholder("effects", (3, 4))[index]


def test_bad_assignment_is_explained():
    x = Placeholder("x", (3,))
    with pytest.raises(TypeError, match="indexed expression"):
        m.set_subtensor(x + 1, 0)
    with pytest.raises(ValueError, match=r"shape \(3,\) does not fit"):
        m.set_subtensor(x[1:], x)
