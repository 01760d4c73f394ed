"""The two factors of a peer's speed on large data: its time for a gradient, and the gradients
that it needs for an effective draw. `benchmarks.large` says how they are used."""

import functools
import os
import shutil
import timeit
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import ppl as pm
from benchmarks.regressions import FAMILIES, declare
from benchmarks.samplers import NumPyro, Settings, stan_seconds
from benchmarks.simulated import Data

PROGRAM = Path(__file__).with_name("stan") / "large" / "regression.stan"
CHAINS = 2

Run = tuple[dict[str, np.ndarray], int]  # the draws, and the gradients with those of warm-up


def _stan(family: str, data: Data, folder: Path) -> tuple[Any, Data]:
    import cmdstanpy

    if not (copy := folder / PROGRAM.name).exists() or copy.read_text() != PROGRAM.read_text():
        shutil.copy(PROGRAM, copy)
    is_count = family != "student_t"
    return cmdstanpy.CmdStanModel(stan_file=copy), {
        "family": FAMILIES.index(family) + 1,
        **dict(zip("NK", data["X"].shape, strict=True)),
        "J": data.get("J", 0),
        "X": data["X"],
        "group": data["group"] + 1 if "group" in data else [],
        "count": data["y"] if is_count else [],
        "y": [] if is_count else data["y"],
    }


def _leapfrogs(fit: Any) -> int:
    return int(fit.draws(inc_warmup=True)[:, :, fit.column_names.index("n_leapfrog__")].sum())


def _numpyro(family: str, data: Data, names: list[str], folder: Path) -> NumPyro:
    case: Any = SimpleNamespace(
        source="simulated", variables=names, declare=lambda pm, data: declare(pm, family, data)
    )
    sampler = NumPyro(case, Settings(chains=CHAINS), folder)
    sampler.define(data)
    return sampler


def _nutpie(model: pm.Model, names: list[str], adaptation: str) -> Run:
    """On ppl's density: only gradients are counted here, and PyMC's takes long to compile."""
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    joint, density = model.joint(), model.density()

    def logp(x: np.ndarray) -> tuple[float, np.ndarray]:
        out = density.function(x, x)
        return out[0], out[1:]

    def expand(x: np.ndarray) -> dict[str, np.ndarray]:
        return {"x": x.copy()}

    shape = [np.dtype(float)], [(density.size,)], ["x"]
    compiled = from_pyfunc(density.size, lambda: logp, lambda *_: expand, *shape)
    trace = nutpie.sample(
        compiled,
        tune=1000,
        chains=CHAINS,
        cores=1,
        seed=1,
        progress_bar=False,
        adaptation=adaptation,
    )
    steps = trace.sample_stats.n_steps.values.sum() + trace.warmup_sample_stats.n_steps.values.sum()
    return joint.expand(trace.posterior["x"].values, names), int(steps)


def full_runs(family: str, data: Data, model: pm.Model, folder: Path) -> dict[str, Run]:
    """Each peer with its defaults, and 1,000 draws after 1,000 of warm-up."""
    names = [variable.name for variable in model.free_variables()]
    program, stan_data = _stan(family, data, folder)
    fit = program.sample(stan_data, chains=CHAINS, seed=1, save_warmup=True, show_progress=False)
    draws = {name: fit.stan_variable(name).reshape(CHAINS, 1000, -1) for name in names}
    return {
        "nutpie": _nutpie(model, names, "diag"),
        "nutpie-lowrank": _nutpie(model, names, "low_rank"),
        "numpyro": _numpyro(family, data, names, folder).sample("numpyro", 1)[:2],
        "cmdstan": (draws, _leapfrogs(fit)),
    }


def gradient_seconds(family: str, data: Data, folder: Path) -> dict[str, float]:
    """On one core, to which it binds this process. The least of several calls, but for CmdStan."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    import jax

    def least(call: Any) -> float:
        call()
        return min(timeit.repeat(call, number=1, repeat=20))

    sampler = _numpyro(family, data, ["beta"], folder)
    point = sampler.model.initial_point()
    values = [point[v.name] + 0.1 for v in sampler.model.value_vars]
    in_jax = jax.jit(jax.value_and_grad(sampler.potential))
    in_numba = sampler.model.logp_dlogp_function(ravel_inputs=True, mode="NUMBA")
    in_numba.set_extra_values({})
    nutpie = least(functools.partial(in_numba, np.concatenate(values, axis=None)))

    # Tiny steps, so that every tree is whole and every leapfrog step is counted.
    program, stan_data = _stan(family, data, folder)
    short = {"iter_warmup": 0, "iter_sampling": 2, "max_treedepth": 6, "adapt_engaged": False}
    fit = program.sample(
        stan_data, chains=1, inits=0.1, step_size=1e-7, seed=1, show_progress=False, **short
    )
    steps = fit.method_variables()["n_leapfrog__"].sum()
    return {
        "nutpie": nutpie,
        "nutpie-lowrank": nutpie,
        "numpyro": least(lambda: jax.block_until_ready(in_jax(values))),
        "cmdstan": stan_seconds(str(fit.csv_files[0])) / steps,
    }
