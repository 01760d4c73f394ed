"""ppl, and the peers that sample PyMC's models. Each function compiles once for all its runs."""

import contextlib
import functools
import itertools
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import ppl
from benchmarks.judge import least_ess
from benchmarks.models import Case, Data
from benchmarks.runs import CORES, FEWEST_GRADIENTS, Limits, Run, Sampler, after_first, completed

LOW_RANK, DENSE = "low rank", "dense"  # parts of a setting's name


def peak_megabytes() -> float | None:
    """On Linux. `ru_maxrss` would include the peak of the process that started this one."""
    if not (status := Path("/proc/self/status")).exists():
        return None
    return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024


def fit(case: Case, data: Data, seed: int, **arguments: Any) -> Run:
    """From the definition of the model to the end of `sample`, with its planning and checks."""
    started = time.perf_counter()
    with ppl.Model() as model:
        case.declare(ppl, data)
        trace = ppl.sample(**{"cores": CORES, "random_seed": seed, "quiet": True} | arguments)
    seconds, megabytes, report = time.perf_counter() - started, peak_megabytes(), trace.report
    draws = {x: trace.array(x) for x in case.variables or [v.name for v in model.free_variables()]}
    counts = least_ess(draws), trace.nchains, report.n_gradients
    return Run(seconds, draws, *counts, megabytes=megabytes, note="" if report.ok else "warns")


def with_ppl(case: Case, **arguments: Any) -> Sampler:
    data = case.load()
    return after_first(lambda setting, seed: fit(case, data, seed, **arguments))


def _pymc_model(case: Case) -> tuple[Any, list[str], float]:
    """The model, those of the case's variables that it has, and the time when it was begun."""
    import pymc

    data, started = case.load(), time.perf_counter()
    with pymc.Model() as model:
        case.declare(pymc, data)
    names = case.variables or [x.name for x in model.free_RVs]
    return model, [name for name in names if name in model.named_vars], started


def with_pymc(case: Case, limits: Limits) -> Sampler:
    """PyMC's own step methods, which its `sample` uses if a variable is discrete."""
    import pymc

    model, names, _ = _pymc_model(case)
    tune = limits.tune or 1000

    def run(setting: str, seed: int) -> Run:
        times: list[list[float]] = [[] for _ in range(CORES)]

        def note(trace: Any, draw: Any) -> None:
            times[draw.chain].append(now := time.perf_counter())
            if all(len(x) > 1 and now - x[0] > limits.cut for x in times):
                raise KeyboardInterrupt

        started = time.perf_counter()
        trace = pymc.sample(
            limits.draws, tune=tune, chains=CORES, cores=CORES, model=model, random_seed=seed,
            callback=note, quiet=True, discard_tuned_samples=False,
            compute_convergence_checks=False,
        )  # fmt: skip
        # A chain compiles as it makes its first draw, so it is timed from there.
        seconds, compiling = min(x[-1] - x[0] for x in times), min(x[0] for x in times) - started
        steps = [np.full(len(x), FEWEST_GRADIENTS) for x in times]  # all cost the same
        draws = {
            x: trace.posterior[x].values for x in names if x in getattr(trace, "posterior", ())
        }
        whole = completed(seconds, steps, draws, tune, limits.draws)
        return replace(whole, compiling=compiling, gradients=None)

    return run


def with_nutpie(case: Case, limits: Limits) -> Sampler:
    import nutpie
    import pytensor.link.numba.dispatch  # noqa: F401  # an import is not compiling

    model, names, started = _pymc_model(case)
    sample = functools.partial(
        nutpie.sample,
        nutpie.compile_pymc_model(model, var_names=names),
        chains=CORES,
        cores=CORES,
        progress_bar=False,
    )
    sample(tune=3, draws=1, maxdepth=1, seed=0, return_raw_trace=True)  # compiles the rest
    compiling = time.perf_counter() - started

    def run(setting: str, seed: int) -> Run:
        lengths = {"tune": limits.tune, "draws": limits.draws, "maxdepth": limits.depth}
        metric = "low_rank" if LOW_RANK in setting else "diag"
        with threadpool_limits(1):
            started = time.perf_counter()
            running = sample(**lengths, adaptation=metric, seed=seed, blocking=False)
            # The first step of `running.wait()`, to time the chains without the making of a trace.
            with contextlib.suppress(TimeoutError):
                running._sampler.wait(limits.cut)
            seconds = time.perf_counter() - started
            trace = running.abort()
        groups = [trace[x] for x in ("warmup_sample_stats", "sample_stats") if x in trace]
        counts = [x["n_steps"].values for x in groups if "n_steps" in x] or [np.zeros((CORES, 0))]
        steps = [np.trim_zeros(x, "b") for x in np.concatenate(counts, axis=1)]  # zeros pad
        draws = {
            x: trace.posterior[x].values for x in names if x in getattr(trace, "posterior", ())
        }
        tune = running._settings.as_dict()["settings"]["num_tune"]
        return replace(completed(seconds, steps, draws, tune, limits.draws), compiling=compiling)

    return run


def with_numpyro(case: Case, limits: Limits) -> Sampler:
    """NumPyro's NUTS on PyMC's density in JAX, as with `nuts_sampler="numpyro"`.

    The loop around it is ours, since that of `MCMC` cannot be cut and counts no warm-up.
    """
    import jax
    import jax.numpy as jnp
    from numpyro.infer import NUTS
    from pymc.sampling.jax import get_jaxified_graph, get_jaxified_logp

    model, names, started = _pymc_model(case)
    potential = get_jaxified_logp(model, negative_logp=False)
    translating = time.perf_counter() - started
    values = {x.name: x for x in model.unobserved_value_vars}
    expand = get_jaxified_graph(model.value_vars, [values[name] for name in names])
    expand, energy = jax.jit(jax.vmap(jax.vmap(expand))), jax.jit(potential)
    centre = list(map(model.initial_point().get, [x.name for x in model.value_vars]))
    length = (tune := limits.tune or 1000) + limits.draws

    def starts(seed: int) -> tuple[Any, list[np.ndarray]]:
        rng = np.random.default_rng(seed)
        tries = ([x + rng.uniform(-1, 1, x.shape) for x in centre] for _ in range(100))
        points = itertools.islice((x for x in tries if np.isfinite(energy(x))), CORES)
        keys = jax.random.split(jax.random.PRNGKey(seed), CORES)
        return keys, [np.stack(x) for x in zip(*points, strict=True)]

    def chain(is_dense: bool, key: Any, start: list[Any], most: Any) -> tuple[Any, Any]:
        kernel = NUTS(potential_fn=potential, dense_mass=is_dense, max_tree_depth=limits.depth)

        def advance(carry: tuple[Any, ...]) -> tuple[Any, ...]:
            i, spent, state, steps, points = carry
            state = kernel.sample(state, (), {})
            points = [x.at[i].set(z) for x, z in zip(points, state.z, strict=True)]
            return i + 1, spent + state.num_steps, state, steps.at[i].set(state.num_steps), points

        empty = [jnp.zeros((length, *x.shape)) for x in start]
        first = 0, 0, kernel.init(key, tune, start), jnp.zeros(length), empty
        return jax.lax.while_loop(lambda c: (c[0] < length) & (c[1] < most), advance, first)[3:]

    def timed(chains: Any, start: Any, most: float) -> tuple[float, list[np.ndarray], Any]:
        started = time.perf_counter()
        steps, points = jax.block_until_ready(chains(*start, np.full(CORES, float(most))))
        return time.perf_counter() - started, [x[x > 0] for x in np.asarray(steps)], points

    @functools.cache
    def compiled(is_dense: bool) -> tuple[Any, float, float]:
        """The chains, the seconds of compiling them, and the gradients that fit in the cut."""
        chains, start = jax.pmap(functools.partial(chain, is_dense)), starts(0)
        compiling = timed(chains, start, 0)[0]
        for most in 30, 300, 3000, 30_000:
            seconds, steps, _ = timed(chains, start, most)
            if seconds > 0.03:
                break
        return chains, translating + compiling, limits.cut / seconds * max(map(sum, steps))

    def run(setting: str, seed: int) -> Run:
        chains, compiling, most = compiled(DENSE in setting)
        with threadpool_limits(1):
            seconds, steps, points = timed(chains, starts(seed), most)
        draws = {}
        if min(map(len, steps)) > tune:
            kept = [np.asarray(x)[:, tune:] for x in points]
            draws = dict(zip(names, map(np.asarray, expand(*kept)), strict=True))
        return replace(completed(seconds, steps, draws, tune, limits.draws), compiling=compiling)

    return run
