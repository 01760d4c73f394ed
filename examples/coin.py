"""A coin shows 10 heads in 50 tosses. How biased is it?"""

from pathlib import Path

import numpy as np
from scipy import stats

import ppl as pm

model = pm.Model()
with model:
    theta = pm.Beta("theta", alpha=12, beta=12)
    y = pm.Binomial("y", n=50, p=theta, observed=10)
    start = pm.find_MAP()
    step = pm.Metropolis()
    trace = pm.sample(100000, step, start, random_seed=1, progressbar=True)

draws = trace["theta"]
trace_axes = pm.traceplot(trace)

# The prior is conjugate, so the posterior is known: 12 + 10 heads, 12 + 40 tails.
exact = stats.beta(22, 52)
levels = [0.025, 0.5, 0.975]
rows = {
    "theta": ["mean", "sd", *(f"{level:.1%}" for level in levels)],
    "sampled": [f"{v:.4f}" for v in (draws.mean(), draws.std(), *np.quantile(draws, levels))],
    "Beta(22, 52)": [f"{v:.4f}" for v in (exact.mean(), exact.std(), *exact.ppf(levels))],
}
print()
for name, cells in rows.items():
    print(f"{name:<13}", *(f"{cell:>7}" for cell in cells))

ax = pm.plot_posterior(trace, label="sampled", figsize=(7, 4))
grid = np.linspace(0.1, 0.8, 300)
ax.plot(grid, exact.pdf(grid), "--", color="C1", label="exact, Beta(22, 52)")
ax.plot(grid, stats.beta(12, 12).pdf(grid), ":", color="0.4", label="prior, Beta(12, 12)")
ax.legend()

folder = Path("figures").resolve()
folder.mkdir(exist_ok=True)
print()
for name, figure in {"coin_trace": trace_axes[0, 0].figure, "coin_posterior": ax.figure}.items():
    path = folder / f"{name}.png"
    figure.savefig(path)
    print(f"Saved {path}")
