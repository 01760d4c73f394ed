"""Differential equations against CmdStan: `python -m benchmarks.ode FOLDER`.

Efficiency is the least bulk ESS over the parameters for each CPU second. Both tools solve to the
same tolerances. CmdStan uses the solver with which a short trial had the quickest gradient.

Full runs of CmdStan would be very long, so it is spared most of its warm-up: it starts at draws
of the posterior with their variances as its metric, adapts only its step size, and is timed on its
kept draws alone. ppl runs with its defaults, and is timed twice: its chains with their warm-up,
and the whole call on a new model. Its ESS is taken over pieces as long as CmdStan's chains.

The Stan programs are compiled into FOLDER, once. Set CMDSTAN to CmdStan's folder.
"""

from __future__ import annotations

import argparse
import logging
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.integrate import solve_ivp

import ppl as pm

PROGRAMS = Path(__file__).with_name("stan") / "ode"
SOLVERS = "rk45", "ckrk", "bdf"
RTOL, CHAINS, TRIAL_SECONDS = 1e-6, 2, 3
Data = dict[str, Any]


def solution(
    func: Callable[..., Any], times: Any, y0: Any, theta: Any, t0: float = 0
) -> np.ndarray:
    settings = {"t_eval": times, "method": "LSODA", "rtol": 1e-9, "atol": 1e-14}
    return solve_ivp(lambda t, y: func(y, t, theta), (t0, times[-1]), y0, **settings).y.T


def equation(func: Callable[..., Any], data: Data, n_states: int, n_theta: int, **more: Any) -> Any:
    times = np.reshape(data["times"], (-1,) if "subjects" not in data else (data["subjects"], -1))
    tolerances = {"rtol": data["rtol"], "atol": data["atol"]}
    return pm.ode.DifferentialEquation(
        func, times, n_states=n_states, n_theta=n_theta, **tolerances, **more
    )


def predation(z: Any, t: Any, theta: Any) -> list[Any]:
    return [z[0] * (theta[0] - theta[1] * z[1]), z[1] * (theta[3] * z[0] - theta[2])]


def predation_data(rng: np.random.Generator) -> Data:
    z = solution(predation, np.arange(21.0), [34, 6], [0.55, 0.028, 0.8, 0.024])
    y = rng.lognormal(np.log(z), 0.25)
    return {"rows": 20, "times": np.arange(1.0, 21), "y_first": y[0], "y": y[1:], "atol": 1e-6}


def lotka_volterra(data: Data) -> None:
    theta = pm.TruncatedNormal("theta", [1, 0.05, 1, 0.05], [0.5, 0.05, 0.5, 0.05], lower=0)
    first = pm.Lognormal("first", np.log(10), 1, shape=2)
    sigma = pm.Lognormal("sigma", -1, 1, shape=2)
    z = equation(predation, data, 2, 4)(first, theta)
    pm.Lognormal("y_first", np.log(first), sigma, observed=data["y_first"])
    pm.Lognormal("y", np.log(z), sigma, observed=data["y"])


PEOPLE = 10_000


def epidemic(y: Any, t: Any, theta: Any) -> list[Any]:
    infections, recoveries = theta[0] * y[0] * y[1] / PEOPLE, theta[1] * y[1]
    return [-infections, infections - recoveries, recoveries]


def epidemic_data(rng: np.random.Generator) -> Data:
    times = np.arange(1.0, 61)
    ill = solution(epidemic, times, [PEOPLE - 5, 5, 0], [0.45, 0.15])[:, 1]
    counts = rng.negative_binomial(10, 10 / (10 + ill))
    return {"rows": 60, "times": times, "y": counts, "people": PEOPLE, "atol": 1e-6}


def sir(data: Data) -> None:
    beta, gamma = pm.Lognormal("beta", np.log(0.5), 0.5), pm.Lognormal("gamma", np.log(0.2), 0.5)
    first, phi = pm.Lognormal("first", np.log(5), 1), pm.Lognormal("phi", np.log(10), 1)
    z = equation(epidemic, data, 3, 2)([PEOPLE - first, first, 0], [beta, gamma])
    pm.NegativeBinomial("y", mu=z[:, 1], alpha=phi, observed=data["y"])


def kinetics(y: Any, t: Any, k: Any) -> list[Any]:
    absorbed, exchanged = k[0] * y[0], k[2] * y[1] - k[3] * y[2]
    return [-absorbed, absorbed - k[1] * y[1] - exchanged, exchanged]


def kinetics_data(rng: np.random.Generator) -> Data:
    subjects, doses, amount, interval = 30, 4, 100.0, 12.0
    after = rng.uniform([0.3, 1.5, 6], [1.0, 4, 11.5], (subjects, doses, 3))
    y = np.empty_like(after)
    for s, (ka, clearance, volume) in enumerate(rng.lognormal(np.log([1, 5, 30]), 0.3, (30, 3))):
        state, k = np.zeros(3), [ka, clearance / volume, 8 / volume, 8 / 60]
        for d in range(doses):
            z = solution(kinetics, [*after[s, d], interval], state + np.array([amount, 0, 0]), k)
            state, y[s, d] = z[-1], rng.lognormal(np.log(z[:-1, 1] / volume), 0.15)
    times = after + interval * np.arange(doses)[:, None]
    sizes = {"subjects": subjects, "doses": doses, "samples": 3}
    return sizes | {"amount": amount, "interval": interval, "times": times, "y": y, "atol": 1e-6}


def two_compartments(data: Data) -> None:
    mu = pm.Normal("mu", np.log([1, 5, 30]), 0.5)
    tau = pm.Lognormal("tau", np.log(0.3), 0.5, shape=3)
    logs = pm.Normal("logs", mu, tau, shape=(data["subjects"], 3))
    flow, tissue = pm.Lognormal("flow", np.log(8), 0.5), pm.Lognormal("tissue", np.log(60), 0.5)
    sigma = pm.Lognormal("sigma", -2, 1)
    ka, clearance, volume = np.exp(logs).T
    doses = pm.ode.Doses(data["interval"] * np.arange(data["doses"]), data["amount"])
    theta = [ka, clearance / volume, flow / volume, flow / tissue]
    z = equation(kinetics, data, 3, 4, doses=doses)([0, 0, 0], theta)
    observed = data["y"].reshape(data["subjects"], -1)
    pm.Lognormal("y", np.log(z[:, :, 1]) - logs[:, 2:], sigma, observed=observed)


def reactions(y: Any, t: Any, k: Any) -> list[Any]:
    first, second, third = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
    return [third - first, first - second - third, second]


def reactions_data(rng: np.random.Generator) -> Data:
    times = np.logspace(-2, 5, 20)
    y = rng.lognormal(np.log(solution(reactions, times, [1, 0, 0], [0.04, 3e7, 1e4])), 0.1)
    return {"rows": 20, "times": times, "y": y, "atol": 1e-10}


def robertson(data: Data) -> None:
    k, sigma = pm.Lognormal("k", np.log([0.05, 2e7, 2e4]), 1), pm.Lognormal("sigma", -2, 1)
    z = equation(reactions, data, 3, 3)([1, 0, 0], k)
    pm.Lognormal("y", np.log(z), sigma, observed=data["y"])


class Case(NamedTuple):
    declare: Callable[[Data], None]  # it has the name of the Stan program
    simulate: Callable[[np.random.Generator], Data]
    stan_draws: int


CASES = [
    Case(lotka_volterra, predation_data, 1000),
    Case(sir, epidemic_data, 1000),
    Case(two_compartments, kinetics_data, 125),
    Case(robertson, reactions_data, 500),
]


def least_ess(draws: dict[str, np.ndarray]) -> float:
    return min(float(np.min(pm.ess(x))) for x in draws.values())


def run_ppl(case: Case, data: Data, seed: int) -> tuple[Any, float]:
    """The trace, and the CPU seconds of the whole call."""
    clock = time.process_time()
    with pm.Model():
        case.declare(data)
        trace = pm.sample(chains=CHAINS, cores=1, random_seed=seed, progressbar=False)
    return trace, time.process_time() - clock


def run_stan(program: Any, case: Case, data: Data, trace: Any, seed: int) -> tuple[str, Any]:
    """The solver that was chosen, and the fit."""
    variables = trace.model.free_variables()
    spreads = [trace[x.value_name].var(axis=0).ravel() for x in variables]
    settings = {
        "inits": [{x.name: trace[x.name][-1 - i] for x in variables} for i in range(CHAINS)],
        "metric": "diag_e",
        "inv_metric": np.concatenate(spreads),
        "step_size": 0.1,
        "chains": CHAINS,
        "parallel_chains": CHAINS,
        "seed": seed,
        "show_progress": False,
    }
    seconds = {}
    for number, solver in enumerate(SOLVERS, 1):
        try:
            fit = program.sample(
                data | {"solver": number},
                iter_warmup=0,
                adapt_engaged=False,
                iter_sampling=max(case.stan_draws // 100, 1),
                timeout=TRIAL_SECONDS,
                **settings,
            )
        except (TimeoutError, RuntimeError):  # an explicit solver on a stiff system
            continue
        seconds[number, solver] = (
            sampling_seconds(fit) / fit.method_variables()["n_leapfrog__"].sum()
        )
    number, solver = min(seconds, key=seconds.__getitem__)
    # With no room for a window of the metric, Stan adapts the step size alone.
    tune = max(case.stan_draws // 5, 50)
    windows = {"adapt_init_phase": 0, "adapt_metric_window": 0, "adapt_step_size": tune}
    data = data | {"solver": number}
    fit = program.sample(
        data, iter_warmup=tune, iter_sampling=case.stan_draws, **windows, **settings
    )
    assert np.allclose(fit.inv_metric, settings["inv_metric"], rtol=1e-3)
    return solver, fit


def sampling_seconds(fit: Any) -> float:
    """Of all chains' kept draws, by Stan's own clock."""
    texts = [Path(path).read_text() for path in fit.csv_files]
    return sum(float(text.split(" seconds (Sampling)")[0].rsplit(None, 1)[1]) for text in texts)


def compare(case: Case, program: Any, seed: int) -> str:
    data = case.simulate(np.random.default_rng(0)) | {"rtol": RTOL}
    trace, whole_seconds = run_ppl(case, data, seed)
    solver, fit = run_stan(program, case, data, trace, seed)
    ours = {x.name: trace.array(x.name) for x in trace.model.free_variables()}
    theirs = {
        name: fit.stan_variable(name).reshape(CHAINS, -1, *x.shape[2:]) for name, x in ours.items()
    }
    pieces = np.arange(len(trace)).reshape(-1, case.stan_draws)
    ess = sum(least_ess({name: x[:, piece] for name, x in ours.items()}) for piece in pieces)
    stan = least_ess(theirs) / sampling_seconds(fit)
    chains, whole = ess / trace.report.t_sampling, ess / whole_seconds
    gap = max(
        np.max(np.abs(x.mean((0, 1)) - theirs[name].mean((0, 1))) / x.std((0, 1)))
        for name, x in ours.items()
    )
    return (
        f"| {case.declare.__name__} | {solver} | {stan:,.1f} | {chains:,.0f} | {chains / stan:.1f} "
        f"| {whole_seconds:.1f} | {whole / stan:.1f} | {gap:.2f} |"
    )


def main() -> None:
    import cmdstanpy

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="a part of the names of the models to run")
    arguments = parser.parse_args()
    logging.getLogger("ppl").setLevel(logging.ERROR)
    cmdstanpy.disable_logging()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    # Loads the kernels, with a model that is not measured.
    with pm.Model():
        ode = pm.ode.DifferentialEquation(lambda y, t, k: -k * y, [1], n_states=1, n_theta=1)
        pm.Normal("y", ode([1], [pm.HalfNormal("k")]), observed=[[0.5]])
        pm.sample(100, progressbar=False)

    print(
        "| model | Stan's solver | Stan: ESS/s | ppl: ESS/s | ratio | ppl's whole call: seconds "
        "| ratio | largest gap between means, in sds |\n|---|---|--:|--:|--:|--:|--:|--:|"
    )
    for case in CASES:
        if arguments.only in (name := case.declare.__name__):
            source = shutil.copy2(PROGRAMS / f"{name}.stan", arguments.folder)
            print(
                compare(case, cmdstanpy.CmdStanModel(stan_file=source), arguments.seed), flush=True
            )


if __name__ == "__main__":
    main()
