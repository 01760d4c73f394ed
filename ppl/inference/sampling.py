"""`sample`: from a model to a trace."""

from __future__ import annotations

import contextlib
import inspect
import logging
import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ppl.common.arguments import between, whole_number
from ppl.common.seeds import chain_seeds, is_unseeded, seeds_as_text, seeds_from_text
from ppl.graph import calls_python, toposort
from ppl.inference.methods import choose_steps
from ppl.inference.starts import last_points, read_init, start_for_each, start_states
from ppl.model import Joint, Model, modelcontext
from ppl.model.joint.points import by_name
from ppl.native import single_threaded_blas
from ppl.runner.attempts import Attempts, Storage
from ppl.runner.retry import draw_until, retry_divergent
from ppl.runner.run import RunOptions
from ppl.stats import convergence_warnings
from ppl.steps.chain import Plan
from ppl.trace import Trace
from ppl.trace.draws import name_of
from ppl.trace.export import check_export, export_fit
from ppl.trace.origin import Origin
from ppl.trace.warmup import flag_warmup

log = logging.getLogger("ppl")

DEFAULT_CHAINS = 4
MAX_CHAINS = 10_000
DEFAULT_MAX_DRAWS = 100_000
# BLAS starts threads only for larger work than a model with fewer values than this can give it.
# Below it, finding the BLAS libraries would be a good part of the run.
BLAS_VALUES = 8000


def sample(
    draws: int = 1000,
    step: Any = None,
    init: Any = "auto",
    n_init: int | None = None,
    initvals: Any = None,
    trace: Trace | Sequence[Any] | None = None,
    chain_idx: int = 0,
    chains: int | None = None,
    cores: int | None = None,
    tune: int = 1000,
    progressbar: bool = True,
    model: Model | None = None,
    random_seed: Any = None,
    discard_tuned_samples: bool = True,
    compute_convergence_checks: bool = True,
    callback: Callable[..., Any] | None = None,
    *,
    start: Any = None,
    target_accept: float | None = None,
    target_ess: float | None = None,
    max_draws: int | None = None,
    reparameterize: bool = True,
    marginalize: bool = True,
    store: str | os.PathLike[str] | None = None,
    resume: bool = False,
    executor: Any = None,
    return_inferencedata: bool | None = None,
    idata_kwargs: Mapping[str, Any] | None = None,
    backend: str = "native",
    **step_settings: Any,
) -> Any:
    """Draw from the posterior with Markov chains. Ctrl-C returns the draws made so far.

    Parameters
    ----------
    draws, tune : the draws that each chain keeps, and the warm-up draws before them.
    step : a step method or a list of them. Variables left out are assigned one: NUTS if they
        are continuous.
    init : "auto" jitters NUTS's start and lets warm-up choose the metric. "adapt_diag" and
        "adapt_full" fix the kind of metric, with jitter if prefixed "jitter+", and "map" starts
        at `find_MAP()`. "advi" starts at draws from a variational fit of at most `n_init`
        iterations. A point in this place is taken as `start`.
    start, initvals : two names for a dict of start values, which may be partial and on either
        scale, or a list with one dict for each chain.
    trace : a trace to continue in place, or a list of the only variables to record.
    chain_idx : the number of the first chain.
    chains : by default four, or as many as `trace`, or a list of starts or seeds, has.
    cores : threads; by default all cores, or one if Python code runs in each draw.
    random_seed : an int, a list with one for each chain, or a NumPy generator. It fixes the
        draws, whatever `cores` is.
    discard_tuned_samples : if False, the trace begins with the warm-up draws.
    compute_convergence_checks : whether to log divergences, a high R-hat and a low ESS.
    callback : called as `callback(trace=, draw=)` after each draw; it may raise
        `KeyboardInterrupt` to stop.
    target_accept : for NUTS, also among other step methods. Without it or `step`, a run with
        over 0.1% divergent draws starts again with smaller steps, at most twice.
    target_ess, max_draws : go on past `draws` until every parameter has this bulk and tail ESS
        and an R-hat under 1.01, up to `max_draws` (100,000) for each chain.
    reparameterize : whether a NUTS that `sample` assigns learns how far to centre hierarchical
        priors and random walks.
    marginalize : whether discrete variables are summed out where that is possible.
    store : a directory to which draws and the sampler's state are written as the run goes, as a
        Zarr store for `load_trace`. Memory then does not grow with `draws`.
    resume : go on from `store`, if it exists, to the draws that an unbroken run would have made.
    executor : a `dask.distributed.Client` or `concurrent.futures.Executor` to run the chains on.
    return_inferencedata, idata_kwargs : return `to_inference_data(trace, **idata_kwargs)`.
    backend : "autograd" evaluates the density without compiling it, as a slow reference.
    step_settings : arguments of NUTS, such as `max_treedepth=12`, or a dict for an assigned
        method under its lower-case name, such as `metropolis={"scaling": 0.1}`.

    >>> with pm.Model():
    ...     theta = pm.Beta("theta", alpha=12, beta=12)
    ...     pm.Binomial("y", n=50, p=theta, observed=10)
    ...     trace = pm.sample(random_seed=1)
    """
    model = modelcontext(model)
    if not model.free_RVs:
        raise ValueError("The model has no free variables, so there is nothing to sample.")
    draws, tune = whole_number("draws", draws), whole_number("tune", tune)
    if target_ess is not None:
        target_ess = between("target_ess", target_ess)
        max_draws = max(draws, DEFAULT_MAX_DRAWS) if max_draws is None else max_draws
        max_draws = whole_number("max_draws", max_draws, least=1)
        draws = min(draws, max_draws)
    elif max_draws is not None:
        raise ValueError("max_draws needs target_ess")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function, not {callback!r}")
    check_export(return_inferencedata, idata_kwargs)
    points = [point for point in (start, initvals) if point is not None]
    if isinstance(init, Mapping | list | tuple):  # early PyMC3 had `start` third
        points, init = [*points, init], "auto"
    if len(points) > 1:
        raise TypeError("Give the start once: start and initvals are the same argument.")
    start = points[0] if points else None
    how = read_init(init, n_init)
    _check_placement(store, resume, executor, trace, callback, cores)

    joint = model.joint()
    earlier, names = _read_trace(trace, model)
    numbers = _chain_numbers(chains, chain_idx, earlier, start, random_seed)
    if earlier and start is None:
        start = last_points(earlier, joint)
    starts = start_for_each(start, len(numbers))
    seeds = chain_seeds(random_seed, numbers, len(earlier or ()))
    steps, jittered = choose_steps(
        model,
        step,
        how,
        target_accept,
        step_settings,
        reparameterize,
        marginalize,
        progressbar,
        own_keywords=_KEYWORDS,
    )
    nodes = toposort(term.logp for term in joint.terms)
    has_callback = calls_python(term.logp for term in joint.terms)
    options = RunOptions(
        model,
        numbers,
        names,
        cores=None if cores is None else whole_number("cores", cores, least=1),
        progressbar=progressbar,
        keep_tuning=not discard_tuned_samples,
        callback=callback,
        density_calls_python=has_callback or backend != "native",
    )
    storage = None
    if store is not None:
        from ppl.runner.stored import StoredRun, bounded_warnings, read_if_small
        from ppl.store.files import read_path
        from ppl.store.identity import Digests, identify
        from ppl.store.journal import earlier_run

        root = read_path(store)
        stored = earlier_run(root, resume)
        if stored and is_unseeded(random_seed) and stored["settings"]["chains"] == list(numbers):
            seeds = seeds_from_text(stored["settings"]["random_seed"])
        settings = {
            "chains": list(numbers),
            "tune": tune,
            "random_seed": seeds_as_text(seeds),
            "init": f"{how}, n_init={n_init if how.by_advi else None}",
            "start": Digests().of([by_name(point) for point in starts]),
            "discard_tuned_samples": bool(discard_tuned_samples),
            "backend": backend,
        }
        storage = Storage(root, resume, identify(joint, steps, names, **settings))
    _announce(joint, steps, len(numbers), tune)

    may_use_blas = has_callback or sum(node.size for node in nodes) >= BLAS_VALUES
    with single_threaded_blas() if may_use_blas else contextlib.nullcontext():
        clock = time.perf_counter()
        plan = Plan(joint, steps, backend)
        compile_seconds = time.perf_counter() - clock
        if how.at_map:
            starts = _modes(model, starts)
        if how.by_advi:
            from ppl.variational.starts import advi_starts

            starts = advi_starts(model, starts, seeds, n_init)
        states = start_states(joint, starts, seeds, jittered)
        is_left_to_us = all(x is None for x in (step, target_accept, callback, earlier))
        is_left_to_us &= not step_settings and discard_tuned_samples and tune > 0
        with Attempts(plan, backend, states, seeds, options) as attempts:
            run = attempts.first(tune, draws, executor, storage)
            result, shortfall = run.draw(draws), None
            if is_left_to_us and "diverging" in result.stat_names:
                run, result = retry_divergent(run, result, draws, attempts.again)
            if target_ess and max_draws:
                result, shortfall = draw_until(run, result, target_ess, max_draws)
            result.report.t_compile = compile_seconds
            if earlier is not None:
                earlier.append(result)
                result = earlier
            result.report.warnings = [shortfall] if shortfall else []
            if storage is not None:
                result = read_if_small(result)
            if compute_convergence_checks:
                check = bounded_warnings if run.is_stored else convergence_warnings
                result.report.warnings += check(result)
            if storage is not None and isinstance(run, StoredRun):
                run.finish(result)
    for warning in result.report.warnings:
        log.warning("%s", warning)
    flag_warmup(result)
    return export_fit(result, idata_kwargs) if return_inferencedata else result


_KEYWORDS = [name for name in inspect.signature(sample).parameters if name != "step_settings"]


def _check_placement(
    store: Any, resume: bool, executor: Any, trace: Any, callback: Any, cores: int | None
) -> None:
    if not isinstance(resume, bool | np.bool_):
        raise TypeError(f"resume must be True or False, not {resume!r}; the path goes in store=")
    if resume and store is None:
        raise ValueError("resume=True needs the store to resume: pass store=path")
    if store is not None and isinstance(trace, Trace):
        raise ValueError(
            "A trace cannot be continued into a store. Continue a stored run with resume=True, or "
            "save the continued trace with pm.save_trace."
        )
    if executor is not None:
        from ppl.runner.dispatch import check_executor

        check_executor(executor)
        if callback is not None:
            raise ValueError("callback cannot be used with executor: the draws are made elsewhere")
        if cores is not None:
            log.warning("cores has no effect with executor, whose workers run the chains.")


def _read_trace(trace: Any, model: Model) -> tuple[Trace | None, list[str] | None]:
    """The trace to continue, and the names to record."""
    if trace is None:
        return None, None
    if isinstance(trace, Trace):
        if difference := trace.origin.difference(Origin.of(model)):
            raise ValueError(f"The trace cannot be continued, as it was sampled with {difference}.")
        for name in trace.varnames:
            if trace.array(name).shape[2:] != model.joint().shapes.get(name):
                raise ValueError(
                    f"The trace cannot be continued, as the model has no {name!r} of that shape."
                )
        return trace, trace.varnames
    if not isinstance(trace, list | tuple) or not trace:
        raise TypeError(f"trace must be a trace or a list of variables to record, not {trace!r}")
    return None, [name_of(variable) for variable in trace]


def _chain_numbers(
    chains: int | None, first: int, earlier: Trace | None, start: Any, random_seed: Any
) -> Sequence[int]:
    first = whole_number("chain_idx", first)
    if earlier is not None:
        if first or chains not in (None, earlier.nchains):
            raise ValueError(f"The trace has the chains {earlier.chains}, and all are continued.")
        return earlier.chains
    if chains is None:
        lengths = [len(x) for x in (start, random_seed) if isinstance(x, list | tuple)]
        chains = lengths[0] if lengths else DEFAULT_CHAINS
    count = whole_number("chains", chains, least=1)
    if count > MAX_CHAINS:
        raise ValueError(f"chains is {count:,}, and the limit is {MAX_CHAINS:,}")
    return range(first, first + count)


def _modes(model: Model, starts: Sequence[Any]) -> list[Any]:
    from ppl.inference import find_MAP

    distinct = {id(start): start for start in starts}
    found = {
        key: find_MAP(start, model=model, progressbar=False) for key, start in distinct.items()
    }
    return [found[id(start)] for start in starts]


def _announce(joint: Joint, steps: Sequence[Any], chains: int, tune: int) -> None:
    if log.isEnabledFor(logging.INFO):
        if transforms := joint.transforms:
            applied = (f"{name} as {sampled}" for name, sampled in transforms.items())
            log.info("Applied transforms: sampling %s.", ", ".join(applied))
        log.info(
            "Sampling %d chain%s with %s", chains, "s" * (chains > 1), "; ".join(map(repr, steps))
        )
    if not tune and any(getattr(step, "adapt_step_size", False) for step in steps):
        log.warning("With tune=0 the step size is a rough guess and no metric is learnt.")
