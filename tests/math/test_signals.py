import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import ppl as pm
from ppl.graph import Placeholder
from tests.math.agreement import assert_agrees, assert_curvature_agrees, reals

MODES = ["full", "valid", "same"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("n", "k"), [(21, 4), (3, 8), (1, 1), (40, 35)])
def test_convolution(n, k, mode):
    arrays = reals(n), reals(k, seed=1)
    assert_agrees(lambda a, b: np.convolve(a, b, mode), *arrays, compiled=mode != "same")
    assert_allclose(pm.math.convolve1d(*arrays, mode).eval(), signal.convolve(*arrays, mode))


def test_convolution_of_stacks_whole_numbers_and_in_a_scan():
    def each(a, b):
        return np.array([[np.convolve(x, y) for y in b] for x in a[:, 0]])

    assert_agrees(pm.math.convolve1d, reals(2, 1, 6), reals(3, 2), reference=each)
    assert_agrees(np.convolve, [1, 2, 3], [4, 5])
    assert_agrees(
        lambda a, b: pm.scan(lambda row: np.convolve(row, b), a),
        reals(3, 6),
        reals(2),
        reference=lambda a, b: signal.convolve(a, b[None]),
    )
    assert_curvature_agrees(lambda x: np.convolve(x[:6], x[6:]) ** 2, reals(9))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("boundary", ["fill", "wrap", "symm"])
def test_convolution_of_images(mode, boundary):
    assert_agrees(
        lambda a, b: pm.math.convolve2d(a, b, mode, boundary, 0.5),
        reals(5, 4),
        reals(2, 3),
        reference=lambda a, b: signal.convolve2d(a, b, mode, boundary, 0.5),
        compiled=(mode, boundary) == ("same", "fill"),
    )


@pytest.mark.parametrize(
    "options",
    [
        *({"mode": x} for x in ["constant", "edge", "wrap", "reflect", "symmetric", "median"]),
        {"constant_values": ((1, 2), (3, 4))},
        {"mode": "linear_ramp", "end_values": (1, -2)},
        {"mode": "maximum", "stat_length": 2},
        {"mode": "mean", "stat_length": ((1, 2), (9, 3))},
    ],
    ids=str,
)
def test_pad(options):
    assert_agrees(lambda x: np.pad(x, ((2, 0), (1, 9)), **options), reals(3, 4), compiled=False)
    for width in 2, (0, 3), [(1, 2)], np.array([[1], [2]]):
        x = reals(1, 3)
        assert_allclose(pm.math.pad(x, width, **options).eval(), np.pad(x, width, **options))


def test_pad_with_a_random_value_and_with_bad_arguments():
    assert_agrees(lambda x, c: np.pad(x, (2, 1), constant_values=(c, 0)), reals(6), 0.5)
    for options in {"pad_width": -1}, {"pad_width": (1, 2, 3)}, {"pad_width": 1, "end_values": 0}:
        with pytest.raises(ValueError, match=r"pad_width|takes no end_values"):
            pm.math.pad([1.0], **options)


@pytest.mark.parametrize("options", [{}, {"left": -3.0, "right": 7.0}, {"period": 1.7}], ids=str)
def test_interp_in_all_of_its_arguments(options):
    arrays = 2 * reals(3, 4), np.sort(reals(5)), reals(5, seed=1)
    assert_agrees(lambda *x: np.interp(*x, **options), *arrays)


@pytest.mark.parametrize("xp", [[0.0, 0.0, 1.0, 1.0, 2.0, 2.0], [0.0, 1.0], [1.0]])
def test_interp_at_knots_ties_and_ends(xp):
    x = np.array([-np.inf, -1, 0, 0.5, 1, 1.5, 2, 3, np.inf, np.nan if xp[1:] else 0])
    assert_agrees(lambda x, fp: np.interp(x, xp, fp), x, reals(len(xp)), smooth=False)


def test_interp_refuses_points_out_of_order():
    with pytest.raises(ValueError, match="must ascend"):
        pm.math.interp(0.5, [1, 0], [0, 1])
    xp = Placeholder("xp", (2,))
    assert np.isnan(pm.math.interp(0.5, xp, [0, 1]).eval({xp: [1.0, 0.0]}))


def test_tables_and_grids():
    for side in "left", "right":
        search = lambda a, v, side=side: np.searchsorted(a, v, side)  # noqa: E731
        assert_agrees(search, [0.0, 1, 1, 2], [[1, np.nan, -1]])
    assert_agrees(lambda a, b: np.linspace(a, b, 4, axis=-1), reals(2), 1.5, compiled=False)
    assert_allclose(pm.math.linspace(0, 1, 4, endpoint=False).eval(), [0, 0.25, 0.5, 0.75])
    assert_allclose(pm.math.linspace(2, 3, 1).eval(), [2])


def test_they_follow_data_of_another_length():
    functions = [
        lambda x: np.convolve(x, [1.0, 2.0, 3.0], "same"),
        lambda x: np.convolve(x, x),
        lambda x: np.pad(x, (3, 2), "reflect"),
        lambda x: np.interp(x, [-1.0, 1.0], [0.0, 5.0]),
        lambda x: np.interp([0.1, 9.0], np.sort(x), x),
        lambda x: np.linalg.eigvalsh(np.outer(x, x) + np.diag(x)),
        lambda x: np.linalg.svdvals(np.stack([x, x * x], axis=1)),
    ]
    with pm.Model():
        x = pm.Data("x", reals(4))
        built = [function(x) for function in functions]
        pm.set_data({"x": reals(7)})
    for function, result in zip(functions, built, strict=True):
        assert_allclose(result.eval(), function(reals(7)))
