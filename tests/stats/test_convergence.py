import re

import numpy as np
import pytest

from ppl.stats import convergence_warnings
from ppl.trace import Trace
from tests.stats.chains import autoregressive

SHAPE = (4, 1000)
pytestmark = pytest.mark.filterwarnings("error")


def noise(*shape, seed=0):
    return autoregressive(0.2, (*SHAPE, *shape), seed)


def told(values, stats=()):
    return "\n".join(convergence_warnings(Trace(values, stats)))


@pytest.mark.parametrize("seed", range(4))
def test_a_healthy_fit_with_400_parameters_is_quiet(seed):
    values = autoregressive(0.55, (*SHAPE, 400), seed)
    assert told({"x": values}, {"energy": noise(), "diverging": np.zeros(SHAPE, bool)}) == ""


def test_constants_flags_and_heavy_tails_are_not_faults():
    values = {
        "cauchy": noise(seed=1) / noise(seed=2),
        "one": np.ones(SHAPE),
        "rounding": 1 + 2e-16 * (autoregressive(0.99, SHAPE) > 0),
        "rare": noise() > 2.5,
        "empty": np.zeros((*SHAPE, 0)),
    }
    assert told(values) == ""


@pytest.mark.parametrize("width", [5, 300])
@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda x: x + np.array([[0], [0], [0], [0.6]]), "R-hat"),
        (lambda x: x * np.array([[1], [1], [1], [2]]), "R-hat"),
        (lambda x: x + np.linspace(0, 1.5, 1000), "R-hat"),
        (lambda x: x / noise(seed=9) + np.array([[0], [0], [0], [2]]), "R-hat"),
        (lambda x: autoregressive(0.92, SHAPE), "ESS"),
        (lambda x: np.where(np.arange(1000) // 50 == 7, x - 9, x), "ESS"),
    ],
    ids=["shifted", "wider", "drifting", "heavy", "slow", "sticky tail"],
)
def test_one_bad_element_is_found_and_named(spoil, expected, width):
    values = noise(width)
    values[..., 3] = spoil(values[..., 3])
    text = told({"fine": noise(seed=5), "beta": values})
    assert re.search(rf"{expected}.* for beta\[3\] \([\d.]+\)", text)
    assert "fine" not in text


def test_a_bad_scalar_is_named_beside_a_worse_vector():
    text = told({"z": autoregressive(0.99, (*SHAPE, 100)), "tau": autoregressive(0.9, SHAPE)})
    assert re.search(r"ESS.* z\[\d+\] \(\d+, among others of z\), tau", text)


def test_one_chain_is_checked_against_itself():
    assert "halves" in told({"x": noise()[:1] + np.linspace(0, 3, 1000)})


def test_divergences_are_located():
    tau = np.exp(noise(seed=1))
    diverging = (tau < 0.2) & (noise(seed=2) > 0)
    text = told(
        {"theta": noise(200), "tau_log__": np.log(tau), "tau": tau}, {"diverging": diverging}
    )
    assert text.startswith(f"{diverging.sum()} divergences")
    assert re.search(r"gather where tau is below 0\.1\d+ \(8\d% of them, [\d.]+% of all", text)
    assert "theta" not in text
    assert "target_accept" in text


def test_scattered_divergences_blame_no_region():
    assert "No region" in told({"x": noise(200)}, {"diverging": noise(seed=3) > 2.3})


def test_every_draw_divergent_and_a_stuck_chain():
    values = noise(2)
    values[2] = 0.5
    text = told({"x": values}, {"diverging": np.ones(SHAPE, bool)})
    assert "x never moved in chain 2" in text
    assert "4,000 divergences" in text


def test_tree_depth_and_energy():
    deep = np.zeros(SHAPE, bool)
    deep[1, ::2] = deep[0, 0] = True
    energy = noise()
    energy[3] = autoregressive(0.95, SHAPE)[0]
    text = told(
        {"x": noise()}, [{"reached_max_treedepth": deep, "energy": energy}, {"accepted": deep}]
    )
    assert "tree depth in 50% of the draws of chain 1," in text
    assert "BFMI is below 0.3 in chain 3 " in text


def test_tuning_draws_are_not_judged():
    tuning = np.broadcast_to(np.arange(1000) < 300, SHAPE)
    assert told({"x": noise() + 50 * tuning}, {"tune": tuning, "diverging": tuning}) == ""


def test_short_runs_and_gaps_are_reported():
    assert "Only 30 draws" in told({"x": noise()[:, :30]})
    values = noise(60)
    values[1, 999, 59] = np.nan
    assert "of x are NaN" in told({"x": values})
