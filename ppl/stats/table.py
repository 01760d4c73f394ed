"""`pm.summary`: the table of estimates and diagnostics."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.common.choices import one_of
from ppl.common.old_keywords import old_form, old_keywords
from ppl.stats.batches import for_each_element
from ppl.stats.chains import Chains, median, quantile
from ppl.stats.diagnostics import where_usable
from ppl.stats.intervals import narrowest
from ppl.stats.settings import interval_probability
from ppl.trace import select

if TYPE_CHECKING:
    import pandas as pd

Function = Callable[[np.ndarray], Any]
Columns = dict[str, np.ndarray]

DECIMALS = {"ess_bulk": 0, "ess_tail": 0, "ess_median": 0, "r_hat": 2}
_IN_THE_UNIT = ("mean", "sd", "median", "mad", "hdi_", "eti_", "mcse_")


def _with_old_labels(summary: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The interval's columns are named as they were when its keyword was current."""
    from ppl.stats.old_labels import Table

    table = Table(summary(*args, **kwargs))
    if "alpha" in kwargs or "credible_interval" in kwargs:
        unit = "" if "alpha" in kwargs else "%"
        table.columns = [f"hpd_{x[4:-1]}{unit}" if x.startswith("hdi_") else x for x in table]
    return table


@old_form(_with_old_labels)
@old_keywords
def summary(
    data: Any,
    var_names: Any = None,
    *,
    filter_vars: str | None = None,
    group: str = "posterior",
    kind: str = "all",
    round_to: int | str | None = None,
    stat_focus: str = "mean",
    stat_funcs: Mapping[str, Function] | Sequence[Function] | None = None,
    extend: bool = True,
    hdi_prob: float | None = None,
    skipna: bool = False,
    coords: Mapping[str, Any] | None = None,
    include_transformed: bool = False,
) -> pd.DataFrame:
    """A row of estimates and diagnostics for each element of each variable.

    The columns are `mean sd hdi_3% hdi_97%` (`kind="stats"`) and `mcse_mean mcse_sd ess_bulk
    ess_tail r_hat` (`kind="diagnostics"`). `stat_focus="median"` gives their robust versions.
    `stat_funcs` adds a column for each function of an element's pooled draws, and
    `extend=False` shows only those.

    Numbers are rounded to three decimals, or more where small ones need them to keep two digits.
    `round_to` sets the decimals, and `"none"` turns rounding off. `var_names`, `filter_vars`,
    `coords` and `group` choose what is shown; a name after `~` is left out.

        pm.summary(trace, var_names=["~theta"], hdi_prob=0.89)
    """
    import pandas as pd

    one_of("kind", kind, ("all", "stats", "diagnostics"))
    one_of("stat_focus", stat_focus, ("mean", "median"))
    if not (round_to in (None, "none", "None") or isinstance(round_to, int | np.integer)):
        raise ValueError(f"round_to must be a number of decimals or 'none', got {round_to!r}.")
    if not extend and not stat_funcs:
        raise ValueError("extend=False shows only stat_funcs, but there are none.")
    prob = interval_probability(hdi_prob)
    variables = select(
        data,
        var_names,
        filter_vars=filter_vars,
        coords=coords,
        group=group,
        include_transformed=include_transformed,
    ).values()
    names: list[str] = []

    def rows(values: np.ndarray) -> np.ndarray:
        chains, columns = Chains(values), {}
        if extend:
            # Diagnostics first: they leave the sorted draws behind for the estimates.
            checks = {} if kind == "stats" else _diagnostics(chains, stat_focus)
            if kind != "diagnostics":
                columns = _estimates(chains, stat_focus, prob, skipna)
            columns |= checks
        columns |= _custom(chains.pooled, stat_funcs)
        if names and names != list(columns):
            raise ValueError("stat_funcs must give the same columns for every variable.")
        names[:] = columns
        return np.column_stack([*columns.values(), _spread(chains.pooled)])

    table = for_each_element(variables, rows)
    labels = [label for draws in variables for label in draws.labels()]
    return pd.DataFrame(_rounded(table[:, :-1], names, table[:, -1], round_to), labels, names)


def _diagnostics(chains: Chains, focus: str) -> Columns:
    def rhat(chains: Chains) -> np.ndarray:
        return chains.rank_rhat(median(chains.ordered))

    if focus == "mean":
        bulk = where_usable(chains, Chains.bulk_ess)
        columns = {
            "mcse_mean": where_usable(chains, Chains.mean_mcse),
            "mcse_sd": where_usable(chains, Chains.sd_mcse),
            "ess_bulk": bulk,
        }
    else:
        columns = {
            "mcse_median": where_usable(chains, lambda chains: chains.quantile_mcse(0.5)),
            "ess_median": where_usable(chains, lambda chains: chains.quantile_ess(0.5)),
        }
    return columns | {
        "ess_tail": where_usable(chains, Chains.tail_ess),
        "r_hat": where_usable(chains, rhat, fewest_chains=2),
    }


def _estimates(chains: Chains, focus: str, prob: float, skipna: bool) -> Columns:
    ordered = chains.ordered
    columns = _of_sorted(ordered, focus, prob)
    for i in np.flatnonzero(np.isnan(ordered[:, -1])):
        known = ordered[i][~np.isnan(ordered[i])]
        again = _of_sorted(known[None], focus, prob) if skipna and len(known) else {}
        for name, column in columns.items():
            column[i] = again[name][0] if again else np.nan
    return columns


def _of_sorted(ordered: np.ndarray, focus: str, prob: float) -> Columns:
    low, high = (1 - prob) / 2, 1 - (1 - prob) / 2
    if focus == "median":
        centre = median(ordered)
        return {
            "median": centre,
            "mad": np.median(np.abs(ordered - centre[:, None]), axis=1),
            f"eti_{100 * low:g}%": quantile(ordered, low),
            f"eti_{100 * high:g}%": quantile(ordered, high),
        }
    mean, ends = ordered.mean(axis=1), narrowest(ordered, prob)
    centred = ordered - mean[:, None]
    return {
        "mean": mean,
        "sd": np.sqrt(np.vecdot(centred, centred) / (ordered.shape[1] - 1)),
        f"hdi_{100 * low:g}%": ends[:, 0],
        f"hdi_{100 * high:g}%": ends[:, 1],
    }


def _custom(pooled: np.ndarray, functions: Any) -> Columns:
    """Users' columns. A function may give several, as a Series or dict."""
    if not isinstance(functions, Mapping):
        listed, functions = [functions] if callable(functions) else functions or (), {}
        for place, function in enumerate(listed):
            name = getattr(function, "__name__", "stat")
            functions[f"{name}_{place}" if name in functions else name] = function
    columns: Columns = {}
    for name, function in functions.items():
        results = [function(row.copy()) for row in pooled]
        first = results[0]
        if hasattr(first, "keys") and len(first) > 1:
            columns |= {str(k): np.array([r[k] for r in results], float) for k in dict(first)}
        elif np.size(first) == 1:
            columns[getattr(first, "name", None) or name] = np.array(results, float).ravel()
        else:
            raise ValueError(f"stat_funcs: {name} gave shape {np.shape(first)}, not one number.")
    return columns


def _spread(pooled: np.ndarray) -> np.ndarray:
    """The sd, or a constant's own size: what rounding must not hide."""
    sd, size = pooled.std(axis=1), np.abs(pooled[:, 0])
    return np.where(sd > 1e-14 * size, sd, size)


def _rounded(table: np.ndarray, names: list[str], spread: np.ndarray, round_to: Any) -> np.ndarray:
    if round_to is not None:
        return table if isinstance(round_to, str) else table.round(round_to)
    for column, name in zip(table.T, names, strict=True):
        if name in DECIMALS:
            column[:] = column.round(DECIMALS[name])
            continue
        decimals = _two_digits(column)
        if name.startswith(_IN_THE_UNIT):
            # Two digits of the spread at least; past its fourth there is only noise.
            decimals = np.clip(decimals, _two_digits(spread), _two_digits(spread) + 2)
        decimals = np.maximum(decimals, 3)
        for count in np.unique(decimals):
            column[decimals == count] = column[decimals == count].round(count)
    return table


def _two_digits(values: np.ndarray) -> np.ndarray:
    """The decimals that show two significant digits."""
    sizes = np.abs(values)
    return 1 - np.floor(np.log10(np.where((sizes > 1e-300) & (sizes < np.inf), sizes, 1))).astype(
        int
    )
