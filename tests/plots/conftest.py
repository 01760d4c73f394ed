import matplotlib.pyplot as plt
import numpy as np
import pytest

from ppl.trace import Trace


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def trace(rng):
    """Three chains of known distributions, with divergences at (0, 5), (2, 7) and (2, 900)."""
    shape = (3, 2000)
    tau = rng.exponential(2, shape)
    values = {
        "mu": rng.normal(1, 2, shape),
        "tau_log__": np.log(tau),
        "tau": tau,
        "theta": rng.normal([-5, 0, 5], 1, (*shape, 3)),
        "k": rng.poisson(3, shape),
    }
    diverging = np.zeros(shape, bool)
    diverging[[0, 2, 2], [5, 7, 900]] = True
    return Trace(
        values,
        stats=[{"diverging": diverging, "energy": rng.normal(50, 3, shape)}],
        dims={"theta": ("school",)},
        coords={"school": ["A", "B", "C"]},
    )
