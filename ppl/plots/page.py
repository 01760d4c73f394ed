"""`report`: a fit as one HTML page that needs nothing else."""

from __future__ import annotations

import errno
import os
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from ppl.common.files import replacing
from ppl.common.seeds import RandomSeed
from ppl.common.version import __version__
from ppl.model import Model, modelcontext
from ppl.model.display import as_html
from ppl.plots.page_figures import LONGEST_LISTED, Figure, figures
from ppl.stats import convergence_warnings, summary
from ppl.stats.settings import interval_probability
from ppl.trace import Draws, Trace, select
from ppl.trace.display import counted, html_table
from ppl.trace.draws import listing
from ppl.trace.foreign import as_trace
from ppl.trace.warmup import after_warmup

_MOST_ROWS = 200
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2127; background: #fff;
       max-width: 60rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { margin-bottom: 0 }
h2 { margin-top: 2rem; border-bottom: 1px solid #d5d9de }
.note, figcaption, footer { color: #555e68; font-size: .9rem }
.verdict { border-left: .4rem solid; padding: .1rem 1rem }
.good { border-color: #1a7f37; background: #eef8f0 }
.bad { border-color: #c62828; background: #fdf0f0 }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums }
caption { display: none }
th, td { padding: .2rem .7rem; border-bottom: 1px solid #e8eaed; overflow-wrap: normal }
figure { margin: 1.5rem 0; break-inside: avoid }
img { max-width: 100%; height: auto }
footer { margin-top: 2rem }
"""


def report(
    trace: Any,
    path: str | os.PathLike[str],
    *,
    model: Model | None = None,
    title: str | None = None,
    var_names: Any = None,
    forecast: Any = None,
    random_seed: RandomSeed = 0,
    progressbar: bool = True,
) -> Path:
    """Write one self-contained HTML page about the fit `trace` to `path`, and return that path.

    It has the verdict of the convergence checks, the model, what the sampler did, the summary and
    the main figures. `var_names` choose the variables of the last two; the verdict is on all.

    `model` is needed if the trace does not hold its own. `title` heads the page, and `forecast`
    adds the result of `pm.forecast`. `random_seed` is that of the predictive check. `progressbar`
    shows how many figures are drawn.

    >>> pm.report(trace, "fit.html", title="Weekly sales")
    """
    target = Path(path).expanduser()
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, "report needs the name of a file", str(target))
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "There is no such folder", str(target.parent))
    model = _model_of(trace, model)
    fit = as_trace(trace, model)
    if not len(fit):
        raise ValueError("The trace has no draws to report.")
    variables = [x for x in select(fit, var_names).values() if x.size]
    heading = escape(str(title or (model and model.name) or "Model fit"))
    shown = figures(fit, model, variables, forecast, random_seed, progressbar)
    sections = {
        "Verdict": _verdict(fit),
        "Model": _model(fit, model),
        "Sampling": _sampling(fit),
        "Summary": _summary(fit, variables),
        "Figures": "\n".join(map(_figure, shown)),
    }
    body = "\n".join(f"<h2>{name}</h2>\n{text}" for name, text in sections.items())
    page = (
        f'<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{heading}</title>\n<style>{_STYLE}</style>\n</head>\n<body>\n<h1>{heading}</h1>\n"
        f"{body}\n<footer>Made with ppl {__version__}.</footer>\n</body>\n</html>\n"
    )
    with replacing(target.resolve()) as partial:
        partial.write_text(page, encoding="utf-8", errors="backslashreplace")
    return target


def _model_of(trace: Any, model: Model | None) -> Model | None:
    """The given model, or the trace's own, or the open one if it has the trace's variables."""
    own = getattr(trace, "model", None)
    if model is None and isinstance(own, Model):
        return own
    try:
        found = modelcontext(model)
    except TypeError:
        if model is not None:
            raise
        return None
    if any(name in found.named_vars for name in select(trace)):
        return found
    if model is not None:
        raise ValueError("The trace has none of the model's variables.")
    return None


def _paragraph(text: str, kind: str = "note") -> str:
    return f'<p class="{kind}">{escape(text)}</p>'


def _items(lines: list[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(line)}</li>' for line in lines)}</ul>" if lines else ""


def _verdict(trace: Trace) -> str:
    # Afresh too, since the trace may be a slice, or was sampled without the checks.
    warnings = list(dict.fromkeys([*trace.report.warnings, *convergence_warnings(trace)]))
    if warnings:
        headline = f"Do not rely on these results yet: {counted(len(warnings), 'warning')}."
        return f'<div class="verdict bad"><p><b>{headline}</b></p>{_items(warnings)}</div>'
    passed = ["The chains agree with one another (R-hat)."] * (trace.nchains > 1)
    passed += ["There is one chain, so chains could not be compared."] * (trace.nchains == 1)
    passed += ["There are enough effective draws."]
    passed += ["There were no divergences."] * ("diverging" in trace.stat_names)
    return (
        f'<div class="verdict good"><p><b>The convergence checks found no problem.</b></p>'
        f"{_items(passed)}</div>"
        + _paragraph("They judge the draws, and not whether the model suits the data.")
    )


def _model(trace: Trace, model: Model | None) -> str:
    sizes = []
    for name, values in trace.origin.observed_data.items():
        gaps = int(np.isnan(values).sum()) if values.dtype.kind == "f" else 0
        text = f"{counted(values.size - gaps, 'observation')} of {name}"
        sizes.append(text + f" ({gaps:,} more are missing)" * bool(gaps))
    data = _paragraph(f"Fitted to {listing(sizes, 12)}.", "data") if sizes else ""
    if model is None:
        return _paragraph("These draws do not hold their model; pass it as model=.") + data
    return f'<div class="wide">{as_html(model)}</div>{data}'


def _sampling(trace: Trace) -> str:
    report, kept = trace.report, after_warmup(trace)
    facts = {
        "Chains": f"{trace.nchains:,}",
        "Draws in each": f"{len(kept):,}",
        "Tuning steps in each": report.n_tune and f"{report.n_tune:,}",
        "Thinning": report.thin > 1 and f"1 draw in {report.thin:,} kept",
        "Time to compile": (report.t_compile or 0) >= 0.005 and f"{report.t_compile:,.2f} s",
        "Time to sample": report.t_sampling and f"{report.t_sampling:,.2f} s",
        "Gradient evaluations": report.n_gradients and f"{report.n_gradients:,}",
    }
    if "diverging" in kept.stat_names:
        facts["Divergences"] = f"{kept.count_stat('diverging'):,}"
    means = {"mean_tree_accept": "Mean acceptance", "step_size": "Mean step size"}
    for stat, label in (means | {"tree_size": "Mean leapfrog steps in a draw"}).items():
        if stat in kept.stat_names:
            facts[label] = f"{kept.stat_array(stat).mean():.3g}"
    if len(report.modes) > 1:
        facts["Weights of the modes"] = listing([f"{x['weight']:.1%}" for x in report.modes], 8)
    rows = [(label, str(value)) for label, value in facts.items() if value]
    return _items(list(report.plan)) + html_table(None, rows, 1)


def _summary(trace: Trace, variables: list[Draws]) -> str:
    listed, room = [], _MOST_ROWS
    for draws in sorted(variables, key=lambda x: x.size):
        if draws.size <= min(room, LONGEST_LISTED if len(variables) > 1 else room):
            listed.append(draws.name)
            room -= draws.size
    names = [x.name for x in sorted(variables, key=lambda x: bool(x.shape)) if x.name in listed]
    parts = []
    if names:
        table = summary(trace, names)
        rows = zip(table.index, *(_texts(table[name]) for name in table), strict=True)
        parts.append(f'<div class="wide">{html_table(["", *table.columns], list(rows), 1)}</div>')
        parts.append(
            _paragraph(
                f"The hdi is the narrowest interval with {interval_probability(None):.0%}"
                " of the posterior. mcse is the error from sampling, ess the number of effective "
                "draws, and r_hat should be at most 1.01."
            )
        )
    if left := [f"{x.name} ({x.size:,} values)" for x in variables if x.name not in listed]:
        parts.append(_paragraph(f"Too many to list: {listing(left, 12)}."))
    return "\n".join(parts)


def _texts(column: Any) -> list[str]:
    if column.name.startswith("ess"):
        return [f"{x:,.0f}" for x in column]
    digits = 2 if column.name == "r_hat" else 3
    return [
        f"{x:,.{digits}f}" if x == round(x, digits) and abs(x) < 1e9 else f"{x:.4g}" for x in column
    ]


def _figure(figure: Figure) -> str:
    if figure.image is None:
        return _paragraph(figure.caption)
    caption = escape(figure.caption)
    return (
        f'<figure><img src="{figure.image}" width="{figure.width}" alt="{caption}">'
        f"<figcaption>{caption}</figcaption></figure>"
    )
