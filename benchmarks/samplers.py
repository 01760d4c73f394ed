"""One adapter for each tool. Making one does the imports, so that they are timed apart.

Every tool keeps its defaults, except that progress bars are off and warm-up statistics are
kept, since the gradients spent in warm-up count.
"""

import importlib
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.cases import Case
from benchmarks.simulated import Data


@dataclass(frozen=True)
class Settings:
    draws: int = 1000
    tune: int = 1000
    chains: int = 4
    cores: int = 2
    target_accept: float = 0.8


class Outcome(NamedTuple):
    draws: dict[str, np.ndarray]
    gradients: int  # of all chains, warm-up included
    chain_seconds: float  # wall time of the chains alone, without building the trace
    compile_seconds: float = 0.0  # the part of the call that was compilation


class Sampler:
    """`define` declares the model and compiles what the tool compiles apart from sampling."""

    imports: tuple[str, ...] = ()

    def __init__(self, case: Case, settings: Settings, scratch: Path) -> None:
        self.case, self.settings, self.scratch = case, settings, scratch
        for module in self.imports:
            importlib.import_module(module)

    def define(self, data: Data) -> None:
        raise NotImplementedError

    def sample(self, tool: str, seed: int) -> Outcome:
        raise NotImplementedError


class Ppl(Sampler):
    imports = ("ppl",)

    def define(self, data: Data) -> None:
        import ppl

        with ppl.Model() as self.model:
            self.case.declare(ppl, data)

    def sample(self, tool: str, seed: int) -> Outcome:
        import ppl

        with self.model:
            trace = ppl.sample(**vars(self.settings), random_seed=seed, progressbar=False)
        draws = {v: np.stack(trace.get_values(v, combine=False)) for v in self.case.variables}
        report = trace.report
        return Outcome(draws, report.n_gradients, report.t_sampling, report.t_compile)


class PyMC(Sampler):
    imports: tuple[str, ...] = ("pymc",)

    def define(self, data: Data) -> None:
        import pymc
        import pytensor

        pm = pymc
        if self.case.source == "recursive":
            pm = importlib.import_module("recursive").WithScan(pymc, pytensor.scan)
        with pymc.Model() as self.model:
            self.case.declare(pm, data)

    def sample(self, tool: str, seed: int) -> Outcome:
        import pymc

        started = time.perf_counter()
        trace = pymc.sample(
            **vars(self.settings),
            model=self.model,
            random_seed=seed,
            progressbar=False,
            discard_tuned_samples=False,
        )
        # PyMC compiles inside `sample`, so all but its own timer counts as compilation.
        chain_seconds = trace.posterior.attrs["sampling_time"]
        compile_seconds = time.perf_counter() - started - chain_seconds
        return Outcome(*self.read(trace), chain_seconds, compile_seconds)

    def read(self, trace: Any) -> tuple[dict[str, np.ndarray], int]:
        steps = trace.sample_stats.n_steps.values, trace.warmup_sample_stats.n_steps.values
        draws = {v: trace.posterior[v].values for v in self.case.variables}
        return draws, int(sum(part.sum() for part in steps))


class Nutpie(PyMC):
    imports = ("pymc", "nutpie", "numba", "pytensor.link.numba.dispatch")

    def define(self, data: Data) -> None:
        import nutpie

        super().define(data)
        self.compiled = nutpie.compile_pymc_model(self.model)

    def sample(self, tool: str, seed: int) -> Outcome:
        import nutpie

        started = time.perf_counter()
        running = nutpie.sample(
            self.compiled,
            **vars(self.settings),
            seed=seed,
            progress_bar=False,
            blocking=False,
            low_rank_modified_mass_matrix=tool == "nutpie-lowrank",
        )
        # The steps of `running.wait()`, taken apart to time the chains without the conversion.
        running._sampler.wait(None)
        chain_seconds = time.perf_counter() - started
        trace = running._extract(running._sampler.take_results())
        return Outcome(*self.read(trace), chain_seconds)


class NumPyro(PyMC):
    """NumPyro's NUTS on the density that PyMC translates to JAX, as `nuts_sampler="numpyro"`."""

    imports = ("pymc.sampling.jax", "numpyro.infer")

    def define(self, data: Data) -> None:
        from pymc.initial_point import make_initial_point_fn
        from pymc.sampling.jax import get_jaxified_graph, get_jaxified_logp

        super().define(data)
        named = {value.name: value for value in self.model.unobserved_value_vars}
        self.potential = get_jaxified_logp(self.model, negative_logp=False)
        self.expand = get_jaxified_graph(
            self.model.value_vars, [named[name] for name in self.case.variables]
        )
        self.start = make_initial_point_fn(model=self.model, jitter_rvs=set(self.model.free_RVs))

    def sample(self, tool: str, seed: int) -> Outcome:
        import jax
        from numpyro.infer import MCMC, NUTS

        draws, tune, chains = self.settings.draws, self.settings.tune, self.settings.chains

        class TuningNUTS(NUTS):
            """Tunes during the first draws, since MCMC keeps no statistics of its own warm-up."""

            def init(self, rng_key: Any, num_warmup: int, *args: Any, **kwargs: Any) -> Any:
                return super().init(rng_key, tune, *args, **kwargs)

        compiling: list[tuple[float, float]] = []

        def note(event: str, start: float, end: float, **details: Any) -> None:
            if event.startswith("/jax/core/compile/"):
                compiling.append((start, end))

        jax.monitoring.register_event_time_span_listener(note)
        points = [self.start(seed * chains + chain) for chain in range(chains)]
        starts = [np.stack([point[v.name] for point in points]) for v in self.model.value_vars]
        kernel = TuningNUTS(
            potential_fn=self.potential, target_accept_prob=self.settings.target_accept
        )
        mcmc = MCMC(
            kernel, num_warmup=0, num_samples=tune + draws, num_chains=chains, progress_bar=False
        )
        started = time.perf_counter()
        mcmc.run(jax.random.PRNGKey(seed), init_params=starts, extra_fields=("num_steps",))
        gradients = int(np.sum(np.asarray(mcmc.get_extra_fields(True)["num_steps"])))
        chain_seconds = time.perf_counter() - started - covered(compiling)
        kept = [np.asarray(values)[:, tune:] for values in mcmc.get_samples(True)]
        expanded = map(np.asarray, jax.jit(jax.vmap(jax.vmap(self.expand)))(*kept))
        named = dict(zip(self.case.variables, expanded, strict=True))
        return Outcome(named, gradients, chain_seconds, covered(compiling))


class CmdStan(Sampler):
    imports = ("cmdstanpy",)

    def define(self, data: Data) -> None:
        import cmdstanpy

        self.data = dict(data)
        for name, value in data.items():  # Stan declares sizes before arrays
            self.data |= {f"{name}_size{axis + 1}": n for axis, n in enumerate(np.shape(value))}
        program = shutil.copy(self.case.stan_program, self.scratch)
        self.model = cmdstanpy.CmdStanModel(stan_file=program)

    def sample(self, tool: str, seed: int) -> Outcome:
        settings = self.settings
        started = time.perf_counter()
        fit = self.model.sample(
            self.data,
            chains=settings.chains,
            parallel_chains=settings.cores,
            iter_warmup=settings.tune,
            iter_sampling=settings.draws,
            adapt_delta=settings.target_accept,
            seed=seed,
            save_warmup=True,
            show_progress=False,
        )
        wall_seconds = time.perf_counter() - started
        by_stan = sum(map(stan_seconds, fit.csv_files)) / min(settings.cores, settings.chains)
        chain_seconds = min(by_stan, wall_seconds)
        steps = fit.draws(inc_warmup=True)[:, :, fit.column_names.index("n_leapfrog__")]
        flat = {name: fit.stan_variable(name) for name in self.case.variables}
        draws = {k: v.reshape(settings.chains, -1, *v.shape[1:]) for k, v in flat.items()}
        return Outcome(draws, int(steps.sum()), chain_seconds)


def stan_seconds(path: str) -> float:
    """A chain's time by Stan's own clock, from the last lines of its output."""
    with open(path, "rb") as file:
        file.seek(-200, os.SEEK_END)
        return float(file.read().split(b" seconds (Total)")[0].split()[-1])


def covered(spans: list[tuple[float, float]]) -> float:
    """The length of a union of intervals; JAX's compile events nest."""
    total, reached = 0.0, -np.inf
    for start, end in sorted(spans):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total


TOOLS: dict[str, type[Sampler]] = {
    "ppl": Ppl,
    "nutpie": Nutpie,
    "nutpie-lowrank": Nutpie,
    "cmdstan": CmdStan,
    "numpyro": NumPyro,
    "pymc": PyMC,
}
