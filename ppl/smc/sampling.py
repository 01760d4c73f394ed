"""`sample_smc`: from a model to a trace and its marginal likelihood."""

from __future__ import annotations

import logging
import time
from collections.abc import Mapping, Sequence
from typing import Any, Literal, overload

import numpy as np

from ppl.common.arguments import between, whole_number
from ppl.common.memory import require_memory
from ppl.common.progress import Progress
from ppl.common.seeds import RandomSeed, branch, chain_seeds
from ppl.common.threads import thread_count
from ppl.graph import calls_python
from ppl.graph.tally import FailureWatch
from ppl.model import Model, modelcontext
from ppl.native import single_threaded_blas
from ppl.native.blas import inherit_blas_limit
from ppl.smc.bridge import Bridge
from ppl.smc.population import KERNELS, Population, Settings, Stopped
from ppl.smc.priors import flat_cause
from ppl.stats import convergence_warnings
from ppl.trace import Trace
from ppl.trace.export import check_export, export_fit, is_exported
from ppl.trace.report import Report

log = logging.getLogger("ppl")

DEFAULT_CHAINS = 4
FEWEST_PARTICLES = 10
PRIOR_BRANCH = 11
LARGEST_SPREAD = 1.0  # the standard deviation of the chains' log marginal likelihoods


@overload
def sample_smc(
    draws: int = 2000, kernel: str = "metropolis", n_steps: int = 25, *, tune_steps: bool = True,
    p_acc_rate: float = 0.85, threshold: float = 0.5, model: Model | None = None,
    random_seed: RandomSeed = None, parallel: bool = True, chains: int | None = None,
    cores: int | None = None, progressbar: bool = True, compute_convergence_checks: bool = True,
    return_inferencedata: Literal[False] | None = None,
    idata_kwargs: Mapping[str, Any] | None = None,
) -> Trace: ...  # fmt: skip
@overload
def sample_smc(*args: Any, return_inferencedata: bool, **kwargs: Any) -> Any: ...
def sample_smc(  # type: ignore[misc]
    draws: int = 2000,
    kernel: str = "metropolis",
    n_steps: int = 25,
    *,
    tune_steps: bool = True,
    p_acc_rate: float = 0.85,
    threshold: float = 0.5,
    model: Model | None = None,
    random_seed: RandomSeed = None,
    parallel: bool = True,
    chains: int | None = None,
    cores: int | None = None,
    progressbar: bool = True,
    compute_convergence_checks: bool = True,
    return_inferencedata: bool | None = None,
    idata_kwargs: Mapping[str, Any] | None = None,
) -> Any:
    """Draw from the posterior by tempering a population of draws from the prior.

    It finds separated modes and weighs them, needs no gradient, and takes discrete variables.
    `trace.report.log_marginal_likelihood` has an estimate from each chain. If a prior is improper,
    the model has no marginal likelihood, and reading that is an error that names the variable.

    Parameters
    ----------
    draws : the particles of each chain.
    chains : independent populations; by default four.
    kernel : only "metropolis": jumps along differences of particles, Hamiltonian trajectories, and
        steps of single elements where there is no gradient.
    n_steps, tune_steps, p_acc_rate : each stage makes `n_steps` sweeps of those moves. With
        `tune_steps` it ends sooner, once the share `p_acc_rate` of the particles have moved and
        their positions are uncorrelated with those before.
    threshold : the share of the effective sample size that each reweighting keeps. Higher values
        give more stages and a better marginal likelihood.
    cores, parallel : threads; by default all cores, or one with `parallel=False` or if the model
        calls a Python function.
    model, random_seed, progressbar, compute_convergence_checks : as in `sample`.
    return_inferencedata, idata_kwargs : as in `sample`.

    >>> first, second = pm.sample_smc(model=one), pm.sample_smc(model=other)
    >>> np.exp(first.report.log_marginal_likelihood - second.report.log_marginal_likelihood).mean()
    """
    model = modelcontext(model)
    if not isinstance(kernel, str) or kernel.lower() != "metropolis":
        raise ValueError(f"kernel must be 'metropolis', not {kernel!r}; there is no ABC kernel.")
    check_export(return_inferencedata, idata_kwargs)
    settings = Settings(
        whole_number("draws", draws, least=FEWEST_PARTICLES),
        whole_number("n_steps", n_steps, least=1),
        tune_steps,
        between("p_acc_rate", p_acc_rate, high=1.0),
        between("threshold", threshold, high=1.0),
    )
    if chains is None:
        seeds: Any = random_seed
        chains = len(seeds) if np.ndim(seeds) else DEFAULT_CHAINS
    chains = whole_number("chains", chains, least=1)
    if cores is not None:
        cores = whole_number("cores", cores, least=1)
    joint = model.joint()
    in_turn = not parallel or calls_python(term.logp for term in joint.terms)
    cores = thread_count(cores, in_turn, wanted=chains)
    require_memory(chains * settings.draws * (64 * joint.layout.size + joint.bytes_per_draw()))

    seeds = chain_seeds(random_seed, range(chains))
    failures = FailureWatch(term.logp for term in joint.terms)
    if joint.layout.size:
        with single_threaded_blas():
            trace = _tempered(
                model, settings, seeds, cores, progressbar, compute_convergence_checks
            )
    else:
        trace = _without_unknowns(model, chains, settings.draws)
    trace.report.warnings += failures.warnings()
    for warning in trace.report.warnings:
        log.warning("%s", warning)
    exports = is_exported(return_inferencedata, idata_kwargs)
    return export_fit(trace, idata_kwargs) if exports else trace


def _tempered(
    model: Model,
    settings: Settings,
    seeds: Sequence[Any],
    cores: int,
    progressbar: bool,
    check: bool,
) -> Trace:
    began, joint = time.perf_counter(), model.joint()
    KERNELS.load()
    bridge, compiled = Bridge(joint), time.perf_counter()
    populations = _run(bridge, settings, seeds, cores, progressbar)
    evidence, why = np.array([x.log_evidence for x in populations]), bridge.why_no_evidence()
    if why is None and (to_prior := bridge.to_prior()) is not None:
        others = [branch(seed, PRIOR_BRANCH) for seed in seeds]
        evidence -= [x.log_evidence for x in _run(to_prior, settings, others, cores, False)]
    values = joint.expand(bridge.states(np.stack([x.particles for x in populations])))
    logp = np.stack([x.densities.sum(axis=1) for x in populations])
    trace = _trace(model, values, logp, evidence, why)
    trace.report.t_compile, trace.report.t_sampling = (
        compiled - began,
        time.perf_counter() - compiled,
    )
    if check:
        trace.report.warnings = _warnings(populations, evidence) + convergence_warnings(trace)
    return trace


def _without_unknowns(model: Model, chains: int, draws: int) -> Trace:
    """A point hypothesis, whose marginal likelihood is its likelihood: perhaps zero."""
    joint = model.joint()
    if not joint.terms:
        raise ValueError("The model has no variables, so there is nothing to sample.")
    logp = sum(joint.term_values(np.empty(0)).values())
    if np.isnan(logp):
        joint.check_state(np.empty(0))
    values, logps = joint.expand(np.empty((chains, draws, 0))), np.full((chains, draws), logp)
    return _trace(model, values, logps, np.full(chains, logp), flat_cause(joint))


def _trace(
    model: Model, values: Mapping[str, Any], logp: np.ndarray, evidence: np.ndarray, why: str | None
) -> Trace:
    stats, report = {"model_logp": logp}, Report(0, logp.shape[1], why_no_evidence=why)
    if why is None:
        stats["log_marginal_likelihood"] = np.repeat(evidence[:, None], logp.shape[1], axis=1)
        report.log_marginal_likelihood = evidence
    return Trace(values, stats, model=model, report=report)


def _run(
    bridge: Bridge, settings: Settings, seeds: Sequence[Any], cores: int, progressbar: bool
) -> list[Population]:
    from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

    stop = np.zeros(1, np.int64)
    populations = [Population(bridge, settings, seed, stop) for seed in seeds]
    progress = Progress(len(populations))
    with ThreadPoolExecutor(cores, initializer=inherit_blas_limit) as pool:
        try:
            futures = [pool.submit(population.run) for population in populations]
            pending = set(futures)
            while pending:
                done, pending = wait(futures, 0.1, FIRST_EXCEPTION)
                if any(future.exception() for future in done):
                    break
                if progressbar:
                    slowest = min(populations, key=lambda x: (not x.stages, x.beta))
                    note = f"stage {slowest.stages}, beta {slowest.beta:.2g}"
                    progress.update(len(done), note, not pending)
        finally:
            stop[0] = 1
    for future in futures:
        if not isinstance(future.exception(), Stopped):
            future.result()
    return populations


def _warnings(populations: Sequence[Population], evidence: np.ndarray) -> list[str]:
    found = []
    fewest = min(x.n_possible for x in populations)
    if fewest < min(5 * FEWEST_PARTICLES, populations[0].settings.draws / 2):
        found.append(
            f"The model is possible in only {fewest} of a chain's first draws, so modes "
            "may be lost and the marginal likelihood is rough. Take more draws."
        )
    if len(evidence) > 1 and evidence.std(ddof=1) > LARGEST_SPREAD:
        found.append(
            f"The chains' log marginal likelihoods range from {evidence.min():.1f} to "
            f"{evidence.max():.1f}. Raise draws, n_steps or threshold before you rely on them."
        )
    return found
