"""Time `summary` beside ArviZ's, `import ppl`, and the checks that follow every `sample`.

Run `python -m benchmarks.diagnostics`. It needs the `arviz` extra.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import arviz as az
import numpy as np
from scipy.signal import lfilter

import ppl as pm

CHAINS, DRAWS = 4, 1000
BASELINE_IMPORT = "import autograd.numpy, scipy.special"


def simulated_trace(parameters: int) -> pm.Trace:
    """Draws with a lag-one correlation of 0.3, about what NUTS gives."""
    noise = np.random.default_rng(1).normal(size=(CHAINS, DRAWS, parameters + 1))
    values = lfilter([1], [1, -0.3], noise, axis=1)
    stats = {"energy": values[..., 0].copy(), "diverging": np.zeros((CHAINS, DRAWS), bool)}
    return pm.Trace({"x": values[..., 1:].copy()}, stats)


def best_time(call: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def time_summary(parameters: int, repeats: int) -> None:
    # A small table first, so that neither library's imports or compilation are timed.
    small = simulated_trace(20)
    ours, theirs = pm.summary(small, round_to="none"), az.summary(small.posterior, round_to="none")
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)
    trace = simulated_trace(parameters)
    idata = pm.to_inference_data(trace)
    our_time = best_time(lambda: pm.summary(trace), repeats)
    their_time = best_time(lambda: az.summary(idata), repeats)
    print(
        f"summary of {parameters:,} parameters, {CHAINS} x {DRAWS:,} draws: ppl {our_time:.2f} s, "
        f"ArviZ {az.__version__} {their_time:.2f} s: {their_time / our_time:.1f} times faster"
    )


def time_imports(repeats: int) -> None:
    """Each in a fresh process, in turn, with bytecode cached as it is after an installation."""
    times: dict[str, list[float]] = {"import ppl": [], BASELINE_IMPORT: []}
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        for _ in range(1 + repeats):
            for statement, seconds in times.items():
                script = f"from time import perf_counter as t; s = t(); {statement}; print(t() - s)"
                output = subprocess.check_output([sys.executable, "-c", script], env=environment)
                seconds.append(float(output))
    ours, baseline = (statistics.median(seconds[1:]) for seconds in times.values())
    print(
        f"import ppl {ours:.3f} s, {BASELINE_IMPORT} {baseline:.3f} s: "
        f"{ours / baseline:.2f} times as long"
    )


def time_warnings(parameters: int) -> None:
    trace = simulated_trace(parameters)
    seconds = best_time(lambda: pm.stats.convergence_warnings(trace), 10)
    print(f"convergence checks of {parameters:,} parameters: {1000 * seconds:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parameters", type=int, default=3000, help="rows of the summary")
    parser.add_argument("--repeats", type=int, default=2, help="timings of each summary")
    arguments = parser.parse_args()
    time_summary(arguments.parameters, arguments.repeats)
    time_imports(repeats=7)
    for parameters in (10, 800):
        time_warnings(parameters)


if __name__ == "__main__":
    main()
