"""The fundamental matrix of a chain that is absorbed at one state."""

from __future__ import annotations

import logging

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import bicgstab, lgmres, splu

_DENSE_STATES = 1500
_QUICK_FACTORISATION = 1e11  # bounds on the arithmetic; the true counts are far lower
_SLOW_FACTORISATION = 5e12


def expected_visits(jumps: csr_array, until: int, reward: np.ndarray | None = None) -> np.ndarray:
    """Use N = (I - Q)^-1, where Q is the chain without the state `until`.

    With a reward for each visit, return the total from each start, N @ reward. Without, return the
    visits to each state on an excursion from `until`. The result leaves that state out.
    """
    others = np.delete(np.arange(jumps.shape[0]), until)
    rows = jumps[others]
    inner = rows[:, others]
    right = jumps[[until]].toarray()[0, others] if reward is None else reward
    if others.size <= _DENSE_STATES or inner.nnz > others.size**2 / 10:
        with np.errstate(all="ignore"):
            visits = _fundamental(inner.toarray(), rows[:, [until]].toarray()[:, 0])
            return right @ visits if reward is None else visits @ right
    system = eye_array(others.size, format="csr") - inner
    return _solve_sparse(system.T.tocsr() if reward is None else system, right)


def _fundamental(moves: np.ndarray, leak: np.ndarray) -> np.ndarray:
    """(I - Q)^-1 by halves. It reads no diagonal, so nothing is subtracted and nothing cancels."""
    if leak.size == 1:
        return 1 / leak[None]
    a, b = slice(leak.size // 2), slice(leak.size // 2, None)
    within_a = _fundamental(moves[a, a], leak[a] + moves[a, b].sum(axis=1))
    into_a, out_of_a = moves[b, a] @ within_a, within_a @ moves[a, b]
    within_b = _fundamental(moves[b, b] + into_a @ moves[a, b], leak[b] + into_a @ leak[a])
    across = out_of_a @ within_b
    return np.block([[within_a + across @ into_a, across], [within_b @ into_a, within_b]])


def _solve_sparse(system: csr_array, right: np.ndarray) -> np.ndarray:
    """Narrow graphs mix slowly but factorise with little fill; wide ones are the reverse."""
    work = _factorisation_work(system)
    if work > _QUICK_FACTORISATION:
        solution = _iterate(system, right)
        if solution is not None:
            return solution
        if work > _SLOW_FACTORISATION:
            raise ValueError(
                f"{right.size:,} of the chain's states are too richly connected to factorise and "
                "mix too slowly to iterate. Are parts of it joined only by tiny probabilities? "
                "Analyse those parts one by one."
            )
        logging.getLogger("ppl").warning(
            "The chain mixes slowly, so %d states are being factorised, which can take minutes.",
            right.size,
        )
    factors = splu(
        system.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True}
    )
    return factors.solve(right)


def _factorisation_work(system: csr_array) -> float:
    """The arithmetic of a banded factorisation, with hubs such as a restart state left to last."""
    pattern = (abs(system) + abs(system.T)).tocsr()
    ordinary = np.flatnonzero(np.diff(pattern.indptr) <= 10 * np.sqrt(system.shape[0]))
    hubs = system.shape[0] - ordinary.size
    pattern = pattern[ordinary][:, ordinary]
    place = np.argsort(reverse_cuthill_mckee(pattern, symmetric_mode=True))
    width = place - np.minimum.reduceat(place[pattern.indices], pattern.indptr[:-1])
    return float(np.sum((width + float(hubs)) ** 2))


def _iterate(system: csr_array, right: np.ndarray) -> np.ndarray | None:
    """Solve twice: a nearly closed set of states leaves a small residual but keeps its start."""
    rng = np.random.default_rng(0)
    solutions = []
    for level in (1.0, 2.0):
        start = level * rng.random(right.size)
        with np.errstate(all="ignore"):
            solution, failed = bicgstab(system, right, start, rtol=1e-12, maxiter=1500)
        if failed:  # it is the quicker of the two, but can break down
            solution, failed = lgmres(system, right, start, rtol=1e-10, maxiter=40)
        if failed:
            return None
        solutions.append(solution)
    first, second = solutions
    return first if np.abs(first - second).sum() <= 1e-7 * np.abs(first).sum() else None
