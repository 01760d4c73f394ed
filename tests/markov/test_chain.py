import itertools
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse, stats

from ppl.markov import MarkovChain

WEATHER = np.array([[0.7, 0.2, 0.1], [0.3, 0.4, 0.3], [0.2, 0.3, 0.5]])
NAMES = ["sun", "cloud", "rain"]
LARGE = 100_000


def normalised(weights):
    return sparse.csr_array(weights / weights.sum(axis=1)[:, None])


def birth_death(up, down):
    up, down = np.array(up), np.array(down)
    stay = 1 - np.append(up, 0) - np.append(0, down)
    return sparse.diags_array([down, np.maximum(stay, 0), up], offsets=[-1, 0, 1])


def ring(size):
    return sparse.csr_array((np.ones(size), (np.arange(size), (np.arange(size) + 1) % size)))


def permutations(size, rng):
    """A richly connected matrix whose rows and columns all sum to 1."""
    columns = np.concatenate([rng.permutation(size) for _ in range(4)])
    return sparse.csr_array((np.full(4 * size, 0.25), (np.tile(np.arange(size), 4), columns)))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(size=st.integers(1, 7), density=st.floats(0.1, 0.8), seed=st.integers(0, 10**6))
def test_small_chains_against_matrix_powers(size, density, seed):
    rng = np.random.default_rng(seed)
    weights = (0.1 + rng.random((size, size))) * (rng.random((size, size)) < density)
    weights[np.arange(size), rng.integers(size, size=size)] += 0.2
    P = weights / weights.sum(axis=1, keepdims=True)
    chain = MarkovChain(P)

    reach = np.linalg.matrix_power(np.eye(size) + P, size) > 0
    classes = sorted({tuple(np.flatnonzero(row)) for row in reach & reach.T})
    closed = [c for c in classes if reach[c[0]].sum() == len(c)]
    assert list(map(tuple, chain.communicating_classes())) == classes
    assert list(map(tuple, chain.closed_classes())) == closed
    assert chain.is_irreducible == reach.all()

    powers = [np.linalg.matrix_power(P, t) for t in range(40)]
    periods = [np.gcd.reduce([t for t in range(40) if powers[t][c[0], c[0]]]) for c in closed]
    assert chain.period == np.lcm.reduce(periods)
    assert_allclose(chain.distribution(0, 13), powers[13][0], atol=1e-12)

    if len(closed) == 1:
        exact = linalg.null_space(P.T - np.eye(size), rcond=1e-10)[:, 0] if size > 1 else P[0]
        exact /= exact.sum()
        assert_allclose(chain.stationary(), exact, atol=1e-10)
        flow = exact[:, None] * P
        assert chain.is_reversible == np.allclose(flow, flow.T, atol=1e-10)

    times = np.zeros(size)
    stopped = P[1:, 1:]
    arrives = np.linalg.matrix_power(stopped, 10**9).sum(axis=1) < 1e-12
    times[1:][~arrives] = np.inf
    inner = stopped[np.ix_(arrives, arrives)]
    times[1:][arrives] = np.linalg.solve(np.eye(len(inner)) - inner, np.ones(len(inner)))
    assert_allclose(chain.hitting_times(0), times, rtol=1e-8)


@pytest.mark.parametrize("size", [90, 400])
def test_dense_chain_against_linear_algebra(size):
    P = np.random.default_rng(0).dirichlet(np.full(size, 0.3), size)
    chain = MarkovChain(P)
    assert_allclose(chain.stationary(), np.linalg.matrix_power(P, 64)[0], rtol=1e-9)
    exact = np.linalg.solve(np.eye(size - 2) - P[2:, 2:], np.ones(size - 2))
    assert_allclose(chain.hitting_times([0, 1]), [0, 0, *exact], rtol=1e-9)


def test_nearly_decomposable_chain_keeps_its_digits():
    chain = MarkovChain([[1 - 1e-17, 1e-17], [3e-17, 1 - 3e-17]])
    assert_allclose(chain.stationary(), [0.75, 0.25])
    assert_allclose(chain.hitting_times(1), [1e17, 0])


def test_simulated_path_has_the_transition_frequencies():
    chain = MarkovChain(WEATHER, NAMES)
    path = chain.simulate(200_000, start="rain", random_seed=1)
    assert path.shape == (200_000,) and path[0] == "rain"
    for name, row in zip(NAMES, WEATHER, strict=True):
        counts = np.array([np.sum(path[1:][path[:-1] == name] == to) for to in NAMES])
        assert stats.chisquare(counts, row * counts.sum()).pvalue > 1e-3
    assert_array_equal(path[:50], pickle.loads(pickle.dumps(chain)).simulate(50, "rain", 1))
    assert_allclose(MarkovChain.fit(path, NAMES).P, WEATHER, atol=0.01)
    assert [len(chain.simulate(n)) for n in (0, 1, 2.0)] == [0, 1, 2]


def test_path_is_unbroken_across_blocks_and_keeps_odd_labels():
    path = MarkovChain(ring(7)).simulate(2**22 + 10, start=0)
    assert_array_equal(path, np.arange(path.size) % 7)
    labels = [1, "1", (0, 1)]
    assert MarkovChain(ring(3), labels).simulate(4, (0, 1)).tolist() == [(0, 1), 1, "1", (0, 1)]


def test_distribution_takes_a_state_a_vector_a_dict_or_a_series():
    chain = MarkovChain(WEATHER, NAMES)
    for initial in ("rain", [0, 0, 1], {"rain": 1}, pd.Series([1, 0, 0], NAMES[::-1])):
        assert_allclose(chain.distribution(initial, 2), (WEATHER @ WEATHER)[2])
    assert_allclose(chain.distribution("sun", 10**18), np.linalg.matrix_power(WEATHER, 99)[0])
    assert_allclose(MarkovChain(ring(3)).distribution(0, 10**18), [0, 1, 0])


@pytest.mark.parametrize("flip", [0.3, 0.01, 1e-9])
def test_mixing_time_of_a_two_state_chain(flip):
    # The distance after t steps is (1 - 2 flip)**t / 2.
    chain = MarkovChain([[1 - flip, flip], [flip, 1 - flip]])
    exact = np.ceil(np.log(2 * 0.01) / np.log1p(-2 * flip))
    assert_allclose([chain.mixing_time(0.01), chain.mixing_time(0.01, start=1)], exact, rtol=1e-6)


def test_long_path_with_two_wells_whose_barrier_underflows():
    half = LARGE // 2
    up = np.r_[np.full(half, 0.15), np.full(half, 0.45)]
    tracemalloc.start()
    chain = MarkovChain(birth_death(up, up[::-1]))
    found = chain.stationary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(found[:20], 3.0 ** -np.arange(1, 21), rtol=1e-6)
    assert_allclose(found[::-1][:20], 3.0 ** -np.arange(1, 21), rtol=1e-6)
    assert chain.is_reversible and chain.is_ergodic and peak < 200e6


def test_long_fair_walk_and_long_cycle():
    steps = np.full(LARGE, 0.5)
    k = np.arange(LARGE + 1.0)
    ruin = MarkovChain(birth_death(steps, steps)).hitting_times([0, LARGE])
    assert_allclose(ruin, k * (LARGE - k), rtol=1e-9)
    cycle = MarkovChain(ring(LARGE))
    assert (cycle.period, cycle.is_reversible, cycle.is_ergodic) == (LARGE, False, False)
    assert_allclose(cycle.stationary(), 1 / LARGE)
    assert sparse.issparse(cycle.P) and cycle.distribution(5, 100)[105] == 1


@pytest.mark.parametrize("shape", [(150, 150), (28, 28, 28)])
def test_walk_on_a_weighted_lattice_spends_time_by_degree(shape):
    nodes = np.arange(np.prod(shape)).reshape(shape)
    sides = [np.moveaxis(nodes, axis, 0) for axis in range(len(shape))]
    ends = tuple(np.concatenate([s[cut].ravel() for s in sides]) for cut in np.s_[1:, :-1])
    weights = np.random.default_rng(0).uniform(0.1, 1, ends[0].size)
    graph = sparse.csr_array((weights, ends), shape=(nodes.size,) * 2)
    graph = graph + graph.T
    chain = MarkovChain(normalised(graph))
    assert chain.period == 2 and chain.is_reversible
    assert_allclose(chain.stationary(), graph.sum(axis=1) / graph.sum(), rtol=1e-7)


def test_richly_connected_chain_is_solved_without_factorising():
    P = permutations(30_000, np.random.default_rng(0))
    chain = MarkovChain(P)
    assert_allclose(chain.stationary(), 1 / 30_000, rtol=1e-7)
    assert_allclose(chain.distribution(0, 10**12), 1 / 30_000, rtol=1e-7)
    # Kac's formula: the mean return time is one over the stationary probability.
    assert_allclose(1 + (P @ chain.hitting_times(0))[0], 30_000, rtol=1e-7)
    assert 7 <= chain.mixing_time(start=0) <= 12
    with pytest.raises(ValueError, match="start="):
        chain.mixing_time()


def test_barely_joined_halves_are_refused_rather_than_guessed():
    rng = np.random.default_rng(0)
    halves = sparse.block_diag([permutations(40_000, rng) for _ in range(2)], format="csr")
    bridge = sparse.csr_array(([1e-14, 3e-14], ([0, 79_999], [79_999, 0])))
    with pytest.raises(ValueError, match="tiny probabilities"):
        MarkovChain(halves + bridge).stationary()


def test_fit_counts_moves_and_skips_gaps(caplog):
    exact = [[1 / 3, 2 / 3], [1, 0]]
    letters = ["a", "a", "b", "a", None, "b", "a", "b"]
    numbers = np.array([0, 0, 1, 0, np.nan, 1, 0, 1])
    series = pd.Series(letters, index=range(8, 0, -1), dtype="category")
    nullable = pd.Series(numbers, dtype="Int64")
    for data in (letters, series, numbers, nullable, np.ma.masked_invalid(numbers)):
        assert_allclose(MarkovChain.fit(data).P, exact)
    assert_allclose(MarkovChain.fit("aab", pseudocount=1).P, [[0.5, 0.5], [0.5, 0.5]])
    assert not caplog.text
    assert MarkovChain.fit("aabb").closed_classes() == [["b"]]
    assert MarkovChain.fit("aab").is_irreducible
    assert "no move out of 'b'" in caplog.text
    assert sparse.issparse(MarkovChain.fit(np.arange(5000) % 2000).P)


def test_frame_is_read_by_label_and_inputs_are_copied():
    chain = MarkovChain(pd.DataFrame(WEATHER, NAMES, NAMES)[NAMES[::-1]])
    assert chain.states == NAMES
    assert_allclose(chain.P, WEATHER)
    for P in (WEATHER.astype(np.float32), sparse.csr_matrix(WEATHER)):
        chain = MarkovChain(P)
        P *= 0
        assert_allclose(chain.distribution(0, 1), WEATHER[0], rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MarkovChain([[1, 0], [0.5, 0.4]], "ab"), r"row 1 \('b'\) sums to 0.9"),
        (lambda: MarkovChain(WEATHER.T), "pass P.T"),
        (lambda: MarkovChain([[1.5, -0.5], [0, 1]]), "-0.5 in row 0"),
        (lambda: MarkovChain([[1, 0], [np.nan, 1]]), "nan in row 1"),
        (lambda: MarkovChain([[0.5, 0.5]]), "square"),
        (lambda: MarkovChain([[1], [0.5, 0.5]]), "square"),
        (lambda: MarkovChain(WEATHER, "ab"), "2 states"),
        (lambda: MarkovChain(WEATHER, "aab"), "'a' is repeated"),
        (lambda: MarkovChain(np.eye(2)).stationary(), "2 closed classes"),
        (lambda: MarkovChain(ring(2)).mixing_time(), "period 2"),
        (lambda: MarkovChain(WEATHER, NAMES).simulate(5, "snow"), "'snow' is not one"),
        (lambda: MarkovChain(WEATHER, NAMES).hitting_times("snow"), "'snow' is not one"),
        (lambda: MarkovChain(WEATHER).simulate(2.5), "whole number"),
        (lambda: MarkovChain(WEATHER).simulate(10**13), "in parts"),
        (lambda: MarkovChain(WEATHER).distribution([1, 1, 0], 1), "sum to 2"),
        (lambda: MarkovChain(WEATHER).distribution(0, -1), "steps"),
        (lambda: MarkovChain.fit(["a"]), "two consecutive"),
        (lambda: MarkovChain.fit("abc", states="ab"), "'c'"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("size", [1, 3, 20, 5000])
def test_plot_shows_labels_as_text(size):
    labels = [rf"$\oops{{{i}$" for i in range(size)]
    figure = Figure()
    ax = MarkovChain(ring(size), labels).plot(figure.subplots())
    figure.draw_without_rendering()
    assert labels[0] in [t.get_text() for t in itertools.chain(ax.texts, ax.get_xticklabels())]
