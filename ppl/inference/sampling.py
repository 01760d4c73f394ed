"""`sample`: from a model to a trace."""

from __future__ import annotations

import contextlib
import inspect
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, overload

from ppl.common.old_keywords import old_form, old_keywords
from ppl.common.progress import silenced
from ppl.common.seeds import RandomSeed, seeds_as_text
from ppl.graph import toposort
from ppl.graph.tally import FailureWatch
from ppl.inference.arguments import Arguments
from ppl.inference.modes import report_modes, with_modes, with_one_mode
from ppl.inference.planner import SWITCHES, choose_steps
from ppl.inference.smc_step import with_smc_step
from ppl.inference.starts import climb_from_far, start_states
from ppl.model import Joint, Model
from ppl.model.joint.points import by_name
from ppl.native import single_threaded_blas
from ppl.runner.draw_on import drawn_on
from ppl.runner.local import local_executor
from ppl.runner.retry import draw_until, retry_divergent
from ppl.runner.run import Executor, Run
from ppl.runner.storage import Storage
from ppl.stats.mixing import Mixing
from ppl.steps.chain import Plan
from ppl.trace import Trace
from ppl.trace.export import export_fit, is_exported
from ppl.trace.warmup import flag_warmup

log = logging.getLogger("ppl")

# BLAS starts threads only for larger work than a model with fewer values than this can give it.
# Below it, finding the BLAS libraries would be a good part of the run.
BLAS_VALUES = 8000


@overload
def sample(
    draws: int = 1000, step: Any = None, init: Any = "auto", n_init: int | None = None,
    initvals: Any = None, trace: Trace | Sequence[Any] | None = None, chain_idx: int = 0,
    chains: int | None = None, cores: int | None = None, tune: int | None = None,
    progressbar: bool = True, model: Model | None = None, random_seed: RandomSeed = None,
    discard_tuned_samples: bool = True,
    compute_convergence_checks: bool = True, callback: Callable[..., Any] | None = None, *,
    start: Any = None, target_accept: float | None = None, target_ess: float | None = None,
    max_draws: int | None = None, reparameterize: bool = True, marginalize: bool = True,
    collapse: bool = True, latent_gaussian: bool = True, find_modes: bool = True,
    split_hmc: bool = True, draw_on: bool = True, var_names: Sequence[Any] | None = None,
    quiet: bool = False,
    store: str | os.PathLike[str] | None = None, resume: bool = False, executor: Any = None,
    return_inferencedata: Literal[False] | None = None,
    idata_kwargs: Mapping[str, Any] | None = None, backend: str = "native", **step_settings: Any,
) -> Trace: ...  # fmt: skip
@overload
def sample(*args: Any, return_inferencedata: bool, **kwargs: Any) -> Any: ...
@old_form(with_smc_step)  # type: ignore[misc]
@old_keywords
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
    tune: int | None = None,
    progressbar: bool = True,
    model: Model | None = None,
    random_seed: RandomSeed = None,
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
    collapse: bool = True,
    latent_gaussian: bool = True,
    find_modes: bool = True,
    split_hmc: bool = True,
    draw_on: bool = True,
    var_names: Sequence[Any] | None = None,
    quiet: bool = False,
    store: str | os.PathLike[str] | None = None,
    resume: bool = False,
    executor: Any = None,
    return_inferencedata: bool | None = None,
    idata_kwargs: Mapping[str, Any] | None = None,
    backend: str = "native",
    **step_settings: Any,
) -> Any:
    """Draw from the posterior with Markov chains, and return a `Trace`.

    By default four chains of NUTS run in threads, and each keeps 1,000 draws after its warm-up.
    First the model is rewritten where that makes it easier to sample, with the same posterior;
    `explain` shows how. Afterwards the fit is checked. Reasons not to trust it are logged and kept
    in `trace.report.warnings`, and `trace.report.ok` is True if there are none. Ctrl-C returns the
    draws made so far.

    **Length and seed**

    - `draws`: how many draws each chain keeps.
    - `tune`: the warm-up draws before them. By default 1,000, or 20 where split HMC samples.
    - `chains`: by default four, or as many as `trace`, or a list of starts or seeds, has.
      `chain_idx` is the number of the first.
    - `random_seed`: an int, a list with one for each chain, or a NumPy generator. It fixes the
      draws, whatever `cores` is.
    - `target_ess`, `max_draws`: go on past `draws` until every parameter has this bulk and tail ESS
      and an R-hat under 1.01, up to `max_draws` (100,000) for each chain.
    - `draw_on`: whether a cheap run that is short of effective draws is made longer, and thinned
      to `draws`.

    **Step methods and starts**

    - `step`: a step method or a list of them. Variables left out are assigned one: NUTS if they are
      continuous.
    - `target_accept`: for NUTS, also among other step methods. Without it or `step`, a run with
      over 0.1% divergent draws starts again with smaller steps, at most twice.
    - `step_settings`: any other keyword goes to NUTS, such as `max_treedepth=12`. Another assigned
      method takes a dict under its lower-case name, such as `metropolis={"scaling": 0.1}`.
    - `initvals`, or `start`: a dict of start values, which may be partial and on either scale, or a
      list with one dict for each chain.
    - `init`: `"auto"` jitters NUTS's start and lets warm-up choose the metric. `"adapt_diag"` and
      `"adapt_full"` fix the kind of metric, with jitter if prefixed `"jitter+"`. `"map"` starts at
      `find_MAP()`, and `"advi"` at draws from a variational fit of at most `n_init` iterations. A
      dict in this place is taken as `start`.

    **Rewrites**, each of which `False` turns off

    - `reparameterize`: a NUTS that `sample` assigns learns how far to centre hierarchical priors
      and random walks. `False` also turns off `collapse`, `latent_gaussian` and NUTS's
      `refine_steps`.
    - `marginalize`: discrete variables are marginalised where that is possible.
    - `collapse`: conjugate priors, such as the Beta prior of a Binomial, are integrated out.
    - `latent_gaussian`: Gaussian effects, series and fields are integrated out, or sampled as
      one block.
    - `find_modes`: a search for modes comes first, so that chains start in the mass, jump between
      the modes that matter, and keep to one labelling of a mixture. It is not made with `step`.
    - `split_hmc`: on many rows a Gaussian is fitted first, so that an exact draw takes only a pass
      or two over them. NUTS samples if a trial shows that this does not pay.

    **What is kept and shown**

    - `var_names`: the only variables to record.
    - `trace`: a trace to continue in place, after a new warm-up. One of other data or of another
      model is refused. A list in this place is taken as `var_names`.
    - `discard_tuned_samples`: if False, the trace begins with the warm-up draws.
    - `compute_convergence_checks`: whether to check the fit.
    - `return_inferencedata`, `idata_kwargs`: return `to_inference_data(trace, **idata_kwargs)`.
    - `progressbar`: whether to show the progress.
    - `quiet`: show no progress and log nothing. Warnings are still in `trace.report`.
    - `callback`: called as `callback(trace=, draw=)` after each draw. It may raise
      `KeyboardInterrupt` to stop.

    **What runs where**

    - `model`: by default that of the enclosing `with` block.
    - `cores`: threads, or processes if the density calls Python. By default all cores, or one with
      a callback or a step in Python.
    - `executor`: a `dask.distributed.Client` or `concurrent.futures.Executor` to run the chains on.
    - `store`: a directory to which draws and the sampler's state are written as the run goes, as a
      Zarr store for `load_trace`. Memory then does not grow with `draws`.
    - `resume`: go on from `store`, if it exists, to the draws that an unbroken run would have made.
    - `backend`: `"jax"` evaluates the density on JAX's devices, for all chains in one call.
      `"autograd"` evaluates it without compiling it, as a slow reference.

    >>> with pm.Model():
    ...     theta = pm.Beta("theta", alpha=12, beta=12)
    ...     pm.Binomial("y", n=50, p=theta, observed=10)
    ...     trace = pm.sample(random_seed=1)
    """
    given = locals() | {"progressbar": progressbar and not quiet}
    with silenced(quiet), contextlib.ExitStack() as resources:
        arguments = Arguments(given)
        plan, jittered = _plan(arguments, resources)
        run = _start(arguments, plan, jittered, resources)
        result, mixing = _run(arguments, run)
        result = _check(arguments, run, result, mixing)
    exports = is_exported(return_inferencedata, idata_kwargs)
    return export_fit(result, idata_kwargs) if exports else result


_KEYWORDS = [name for name in inspect.signature(sample).parameters if name != "step_settings"]


def _plan(arguments: Arguments, resources: contextlib.ExitStack) -> tuple[Plan, Sequence[Any]]:
    """The compiled step methods, and the variables whose start is jittered."""
    given, joint = arguments.given, arguments.joint
    # A latent block is made of native code, whatever the backend.
    switches = SWITCHES if given.backend == "native" else SWITCHES - {"latent_gaussian"}
    if given.backend == "autograd" or not arguments.tune:
        switches -= {"split_hmc"}
    steps, jittered = choose_steps(
        arguments.model,
        given.step,
        arguments.init,
        given.target_accept,
        given.step_settings,
        frozenset(name for name in switches if getattr(given, name)),
        given.progressbar,
        own_keywords=_KEYWORDS,
        record=arguments.decisions,
        backend=given.backend,
        cores=arguments.cores,
    )
    _announce(joint, steps, len(arguments.seeds), arguments.tune)
    values = sum(node.size for node in toposort(term.logp for term in joint.terms))
    if arguments.options.density_calls_python or values >= BLAS_VALUES:
        resources.enter_context(single_threaded_blas())
    return Plan(joint, steps, given.backend), jittered


def _start(
    arguments: Arguments, plan: Plan, jittered: Sequence[Any], resources: contextlib.ExitStack
) -> Run:
    """Chains at their initial values, with the storage and the executor that were asked for."""
    model, starts, seeds = arguments.model, arguments.starts, arguments.seeds
    if arguments.init.at_map:
        starts = _modes(model, starts, plan.backend)
    if arguments.init.by_advi:
        from ppl.variational.starts import advi_starts

        starts = advi_starts(model, starts, seeds, arguments.given.n_init, plan.backend)
    states = start_states(plan.joint, starts, seeds, jittered)
    if arguments.tune:
        climb_from_far(plan.joint, plan.steps, states, plan.backend)
    is_split = any(hasattr(step, "gaussian") for step in plan.steps)
    plan, states = (with_one_mode if is_split else with_modes)(arguments, plan, states)
    # Only now is it settled whether split HMC samples, which needs little warm-up.
    if arguments.given.tune is None and any(hasattr(step, "gaussian") for step in plan.steps):
        arguments.tune = plan.steps[0].default_tune  # type: ignore[attr-defined]
    storage, executor = _storage(arguments, plan, resources), _executor(arguments, plan, resources)
    run = Run(arguments.options, storage, executor)
    run.start(plan, states, seeds, arguments.tune)
    return run


def _run(arguments: Arguments, run: Run) -> tuple[Trace, Mixing | None]:
    """Draw; start again after divergences, and go on while effective draws are too few."""
    compile_seconds = run.plan.compile_seconds
    failures = FailureWatch(term.logp for term in arguments.joint.terms)
    trace, shortfall, mixing = run.draw(arguments.draws), None, None
    if arguments.may_retry and "diverging" in trace.stat_names:
        trace = retry_divergent(run, trace, arguments.draws)
    if arguments.may_draw_on:
        trace, mixing = drawn_on(run, trace, arguments.draws)
    if arguments.target_ess:
        trace, shortfall = draw_until(run, trace, arguments.target_ess, arguments.max_draws)
    trace.report.t_compile = compile_seconds
    trace.report.warnings = [shortfall] if shortfall else []
    trace.report.warnings += failures.warnings()
    if arguments.earlier is None:
        return trace, mixing
    arguments.earlier.append(trace)
    return arguments.earlier, None


def _check(arguments: Arguments, run: Run, trace: Trace, mixing: Mixing | None) -> Trace:
    """Check convergence, and log what the user must know."""
    report_modes(arguments.survey, trace)
    steps, survey = "; ".join(map(repr, run.plan.steps)) or "none", arguments.survey
    modes = [survey.line] if survey is not None and survey.places else []
    trace.report.plan = [f"Step methods: {steps}.", *arguments.decisions, *modes]
    trace = run.storage.finish(run, trace, arguments.given.compute_convergence_checks, mixing)
    for warning in trace.report.warnings:
        log.warning("%s", warning)
    flag_warmup(trace)
    return trace


def _storage(arguments: Arguments, plan: Plan, resources: contextlib.ExitStack) -> Storage:
    given, init, options = arguments.given, arguments.init, arguments.options
    if given.store is None:
        return Storage()
    from ppl.runner.stored import Store
    from ppl.store.files import read_path
    from ppl.store.identity import Digests, identify

    identity = identify(
        plan.joint,
        plan.steps,
        options.names,
        chains=list(options.numbers),
        tune=arguments.tune,
        random_seed=seeds_as_text(arguments.seeds),
        init=f"{init}, n_init={given.n_init if init.by_advi else None}",
        start=Digests().of([by_name(point) for point in arguments.starts]),
        discard_tuned_samples=not options.keep_tuning,
        backend=plan.backend,
    )
    store = Store(read_path(given.store), given.resume, identity, arguments.draws)
    return resources.enter_context(store)


def _executor(arguments: Arguments, plan: Plan, resources: contextlib.ExitStack) -> Executor:
    if arguments.given.executor is None:
        return local_executor(plan, arguments.options, arguments.cores, resources)
    from ppl.runner.remote import Remote

    remote = Remote(arguments.given.executor, arguments.model, plan)
    resources.callback(remote.close)
    return remote


def _modes(model: Model, starts: Sequence[Any], backend: str) -> list[Any]:
    from ppl.inference import find_MAP

    distinct = {id(start): start for start in starts}
    found = {
        key: find_MAP(start, model=model, progressbar=False, backend=backend)
        for key, start in distinct.items()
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
