import numpy as np
import pytest
from scipy import signal, stats

import ppl as pm
from tests.plots.drawn import distance, labelled, legend_texts


def autoregression(rng, phi, shape):
    return signal.lfilter([np.sqrt(1 - phi**2)], [1, -phi], rng.normal(size=shape))


def test_autocorrelation_of_an_ar1_process(rng):
    data = {"x": autoregression(rng, 0.8, (2, 30_000))}
    axes = pm.autocorrplot(data, max_lag=10)
    assert [ax.get_title() for ax in axes] == ["x, chain 0", "x, chain 1"]
    for ax in (*axes, pm.plot_autocorr(data, max_lag=10, combined=True)):
        lags, heights = np.array(ax.collections[0].get_segments())[:, 1].T
        np.testing.assert_array_equal(lags, range(11))
        np.testing.assert_allclose(heights, 0.8**lags, atol=0.03)


def rank_heights(ax):
    return np.array([bars.get_data().values - bars.get_data().baseline for bars in ax.patches])


def test_chains_that_do_not_overlap_split_the_ranks():
    ax = pm.plot_rank({"x": np.arange(200.0).reshape(2, 100)}, bins=4)
    np.testing.assert_allclose(rank_heights(ax), [[0.9, 0.9, 0, 0], [0, 0, 0.9, 0.9]])


def test_ranks_of_well_mixed_binary_draws_are_flat(rng):
    heights = rank_heights(pm.plot_rank({"z": rng.random((4, 20_000)) < 0.3}))
    assert heights.min() > 0.8 * heights.max()


def test_energy_of_an_ar1_process(rng):
    # Steps of an AR(1) process have variance 2 (1 - phi), which is therefore its BFMI.
    energy = 100 + autoregression(rng, 0.9, (2, 100_000))
    ax = pm.energyplot(pm.Trace({"x": energy}, stats=[{"energy": energy}]))
    assert distance(labelled(ax, "marginal energy")[0], stats.norm()) < 0.02
    assert distance(labelled(ax, "energy transition")[0], stats.norm(0, 0.2**0.5)) < 0.02
    shown = [float(text.split("=")[1]) for text in legend_texts(ax)[2:]]
    assert shown == pytest.approx([0.2, 0.2], abs=0.011)


def test_energy_needs_a_hamiltonian_sampler(rng):
    with pytest.raises(ValueError, match="NUTS"):
        pm.plot_energy({"x": rng.normal(size=9)})


@pytest.mark.parametrize("chains", [[1, 2], slice(1, None)])
def test_chosen_chains_keep_their_numbers(trace, chains):
    chosen = {"var_names": "mu", "coords": {"chain": chains}}
    titles = [ax.get_title() for ax in pm.plot_autocorr(trace, **chosen)]
    assert titles == ["mu, chain 1", "mu, chain 2"]
    assert [tick.get_text() for tick in pm.plot_rank(trace, **chosen).get_yticklabels()] == [
        "1",
        "2",
    ]
    assert legend_texts(pm.plot_trace(trace, legend=True, **chosen)[0, 1]) == ["chain 1", "chain 2"]
