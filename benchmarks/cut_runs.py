"""Runs of PyMC and nutpie that stop at a limit on their time of sampling.

A peer runs one chain on each of two cores, which gives the ESS per second of four chains. Its
compilation and the building of its trace are not timed. `CUT_RULE` says how a cut run is scored.
"""

import contextlib
import logging
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from benchmarks.by_hand import FORMS
from benchmarks.cases import Case
from benchmarks.simulated import Data

CHAINS = 2
FEWEST_DRAWS = 100  # in each chain, for an ESS
CUT_RULE = (
    "A peer's run that is cut (*) is completed on paper, in its favour. What is left goes at the "
    "pace of the last third of its fastest chain, or at its mean pace if that is faster. Its ESS "
    f"grows in proportion to its draws; if it kept fewer than {FEWEST_DRAWS} in a chain (**), all "
    "its draws count as independent."
)


class PeerRun(NamedTuple):
    sampler: str
    draws: dict[str, np.ndarray]  # those kept; none if they are too few
    wanted: int  # draws of all chains in a whole run
    seconds: float  # of a whole run
    is_cut: bool


Runs = Callable[[], list[PeerRun]]  # of a model that has been compiled


def whole_seconds(seconds: float, costs: list[np.ndarray], iterations: int) -> float:
    """The time for `iterations`, if each chain has made iterations of these relative `costs`."""
    made = max(costs, key=len)
    if not len(made):
        return seconds
    latest = made[-max(len(made) // 3, 1) :]
    return seconds * (1 + (iterations - len(made)) * min(latest.mean(), made.mean()) / made.sum())


def _enough(posterior: Any, names: list[str], kept: int) -> dict[str, np.ndarray]:
    if kept < FEWEST_DRAWS:
        return {}
    return {name: posterior[name].values[:, :kept] for name in names if name in posterior}


def _time_nutpie(compiled: Any, names: list[str], cut: float, **settings: Any) -> PeerRun:
    import nutpie

    settings |= {"blocking": False, "save_warmup": True, "progress_callback": None}
    started = time.perf_counter()
    running = nutpie.sample(compiled, **settings | {"progress_bar": False})
    # The steps of `running.wait()`, taken apart to time the chains without the conversion.
    with contextlib.suppress(TimeoutError):
        running._sampler.wait(cut)
    seconds, is_cut = time.perf_counter() - started, not running.is_finished
    trace = running.abort() if is_cut else running._extract(running._sampler.take_results())
    tune, draws = (running._settings.as_dict()["settings"][k] for k in ("num_tune", "num_draws"))
    groups = [trace[x] for x in ("warmup_sample_stats", "sample_stats") if hasattr(trace, x)]
    steps = np.concatenate([x["n_steps"].values for x in groups if "n_steps" in x], axis=1)
    costs = [np.trim_zeros(row, "b") for row in steps]  # shorter chains are padded with zeros
    kept = min(map(len, costs)) - tune if is_cut else draws
    seconds = whole_seconds(seconds, costs, tune + draws) if is_cut else seconds
    posterior = _enough(getattr(trace, "posterior", {}), names, kept)
    label = f"nutpie, {settings.get('adaptation', 'diag')}"
    return PeerRun(label, posterior, CHAINS * draws, seconds, is_cut)


class _ChoseNutpie(Exception):
    """Leaves `pymc.sample` with what it was about to give to nutpie."""


def _model(declare: Callable[[Any, Data], None], case: Case) -> Any:
    import pymc

    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    warnings.simplefilter("ignore")
    with pymc.Model() as model:
        declare(pymc, case.load())
    return model


def prepare_default(case: Case, seed: int, cut: float) -> Runs:
    """`pymc.sample()`, with whichever sampler it chooses."""
    import nutpie
    import pymc

    model = _model(case.declare, case)
    sample = partial(pymc.sample, chains=CHAINS, cores=CHAINS, model=model, random_seed=seed)
    sample = partial(sample, progressbar=False, compute_convergence_checks=False)
    if model.discrete_value_vars or int(pymc.__version__.split(".")[0]) < 6:
        return lambda: [_time_own_steps(sample, case.variables, cut)]

    def leave(compiled: Any, **settings: Any) -> None:
        raise _ChoseNutpie(compiled, settings)

    try:
        with mock.patch.object(nutpie, "sample", leave):
            sample()
    except _ChoseNutpie as chosen:
        compiled, settings = chosen.args
        return lambda: [_time_nutpie(compiled, case.variables, cut, **settings)]
    raise RuntimeError("PyMC did not choose nutpie, so its chains were not timed")


def _time_own_steps(sample: Callable[..., Any], names: list[str], cut: float) -> PeerRun:
    """Timed from each chain's first draw on, since its process first imports and compiles."""
    times: list[list[float]] = [[] for _ in range(CHAINS)]

    def note(trace: Any, draw: Any) -> None:
        times[draw.chain].append(now := time.perf_counter())
        if all(len(each) > 1 and now - each[0] > cut for each in times):
            raise KeyboardInterrupt

    trace, tune, draws = sample(discard_tuned_samples=False, callback=note), 1000, 1000
    kept = min(map(len, times)) - tune
    seconds = min(whole_seconds(t[-1] - t[0], [np.diff(t)], tune + draws - 1) for t in times)
    posterior = _enough(getattr(trace, "posterior", {}), names, kept)
    return PeerRun("PyMC's own steps", posterior, CHAINS * draws, seconds, kept < draws)


def prepare_by_hand(case: Case, seed: int, cut: float) -> Runs:
    """nutpie on the rewritten model; if that is quick, with each of its two metrics."""
    import nutpie

    compiled = nutpie.compile_pymc_model(_model(FORMS[case.name], case))
    run = partial(_time_nutpie, compiled, case.variables, chains=CHAINS, cores=CHAINS, seed=seed)

    def runs() -> list[PeerRun]:
        first = run(cut, adaptation="diag")
        return [first] if first.seconds > cut / 4 else [first, run(cut, adaptation="low_rank")]

    return runs
