"""Old calls that differ from today's by more than a keyword. Each gets today's function first."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ppl.compat.functions import SMC
from ppl.model import Model, modelcontext
from ppl.trace import Trace, groups

Function = Callable[..., Any]


def _sample(sample: Function, /, *args: Any, **kwargs: Any) -> Any:
    """`step=pm.SMC()` was the way to `sample_smc`, and left the evidence on the model."""
    step = args[1] if len(args) > 1 else kwargs.get("step")
    if not isinstance(step, SMC):
        return sample(*args, **kwargs)
    from ppl.smc import sample_smc

    if len(args) > 2:
        raise TypeError("With step=pm.SMC(), give the arguments after it by name.")
    kwargs |= {"draws": args[0]} if args else {}
    kwargs.pop("step", None)
    trace = sample_smc(**step.settings, **kwargs)
    if not trace.report.why_no_evidence:
        evidence = np.exp(trace.report.log_marginal_likelihood).mean()
        vars(modelcontext(kwargs.get("model")))["marginal_likelihood"] = evidence
    return trace


def _summary(summary: Function, /, *args: Any, **kwargs: Any) -> Any:
    """The interval's columns are named as they were when its keyword was current."""
    from ppl.compat.tables import Table

    table = Table(summary(*args, **kwargs))
    if "alpha" in kwargs or "credible_interval" in kwargs:
        unit = "" if "alpha" in kwargs else "%"
        table.columns = [f"hpd_{x[4:-1]}{unit}" if x.startswith("hdi_") else x for x in table]
    return table


def _criterion(criterion: Function, /, *args: Any, **kwargs: Any) -> Any:
    """`waic(trace, model)`. From 3.8 that model was not read, so a wrong one went unnoticed."""
    if len(args) < 2 or not isinstance(args[1], Model):
        return criterion(*args, **kwargs)
    data, model, *rest = args
    if "log_likelihood" not in groups(data):
        return criterion(data, *rest, model=model, **kwargs)
    if isinstance(data, Trace) and data.model not in (None, model):
        logging.getLogger("ppl").warning(
            "The trace was sampled from another model than the one given, and its own is used. "
            "To insist on the other, pass it as model=.",
        )
    return criterion(data, *rest, **kwargs)


def _compare(compare: Function, /, *args: Any, **kwargs: Any) -> Any:
    """`compare({model: trace})` and `compare(traces, models)` gave WAIC as a deviance."""
    from ppl.compat.tables import Table

    fits, models = args[0] if args else None, kwargs.pop("models", None)
    if isinstance(fits, list | tuple) and (models is not None or len(args) == 2):
        models = args[1] if models is None else models
        if len(models) != len(fits):
            raise ValueError(f"compare got {len(fits)} traces and {len(models)} models.")
    elif isinstance(fits, Mapping) and fits and all(isinstance(key, Model) for key in fits):
        models, fits = list(fits), list(fits.values())
        kwargs |= dict(zip(["ic", "method", "b_samples", "alpha", "seed"], args[1:], strict=False))
    elif models is None:
        return Table(compare(*args, **kwargs))
    else:
        raise TypeError("compare takes models only beside a list of traces.")
    names: list[Any] = [model.name for model in models]
    if not all(names) or len(set(names)) < len(names):
        names = list(range(len(names)))
    named = dict(zip(names, fits, strict=True))
    return Table(compare(named, **{"ic": "waic", "scale": "deviance", **kwargs}))


def _plot_forest(plot: Function, /, *args: Any, **kwargs: Any) -> Any:
    """PyMC3's own forest plot took the axes' decorations as keywords."""
    setters = {"main": "title", "xtitle": "xlabel", "xlim": "xlim", "ylabels": "yticklabels"}
    decorations = {new: kwargs.pop(old) for old, new in setters.items() if old in kwargs}
    line = kwargs.pop("vline", None)
    axes = plot(*args, **kwargs)
    axes[0].set(**{name: value for name, value in decorations.items() if value is not None})
    if line is not None:
        axes[0].axvline(line, color="0.5", linestyle="--", linewidth=1)
    return axes


def _panels(plot: Function, /, *args: Any, **kwargs: Any) -> Any:
    """In early ArviZ, a single panel came in an array too."""
    from ppl.compat.axes import Axes, OnlyAxes

    axes = plot(*args, **kwargs)
    if type(axes) is Axes and kwargs.get("ax") is None:
        axes.__class__ = OnlyAxes
    return axes


OLD_FORMS: dict[str, Function] = {
    "sample": _sample,
    "summary": _summary,
    "loo": _criterion,
    "waic": _criterion,
    "compare": _compare,
    "plot_forest": _plot_forest,
    "plot_posterior": _panels,
    "plot_ppc": _panels,
}
