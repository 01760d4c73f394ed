"""Chains with known properties."""

import numpy as np
from hypothesis import strategies as st
from scipy.signal import lfilter


def autoregressive(phi, shape, seed=0):
    """Stationary standard normal `(chains, draws, ...)`, whose ESS is N (1 - phi) / (1 + phi)."""
    noise = np.random.default_rng(seed).normal(size=shape)
    noise[:, 1:] *= np.sqrt(1 - phi**2)
    return lfilter([1], [1, -phi], noise, axis=1)


FORMS = [
    lambda x: x,
    lambda x: np.exp(3 * x),
    lambda x: 1e6 + x,
    lambda x: np.round(2 * x).astype(int),
    lambda x: x + np.arange(len(x))[:, None, None],
    lambda x: np.repeat(x, 3, axis=1)[:, : x.shape[1]],
]


@st.composite
def any_chains(draw):
    """Three parameters: slow or antithetic, skewed, discrete, disagreeing or with rejections."""
    shape = (draw(st.integers(1, 4)), draw(st.integers(8, 301)), 3)
    values = autoregressive(draw(st.floats(-0.9, 0.995)), shape, draw(st.integers(0, 2**32)))
    return draw(st.sampled_from(FORMS))(values)
