"""Scaling of a minibatch likelihood by `total_size`."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from ppl.common.labels import same_labels, share_labels
from ppl.graph import Expr, Shape, leaves
from ppl.model.variables import ObservedVariable


def minibatches_under(expressions: Iterable[Expr]) -> list[Any]:
    return [leaf for leaf in leaves(expressions) if getattr(leaf, "is_minibatch", False)]


def minibatches_of(variable: ObservedVariable) -> list[Any]:
    """Those in its observations, and then those in its parameters."""
    observed = minibatches_under(variable.observed_parts.values())
    return list(dict.fromkeys(observed + minibatches_under([variable.logp_elemwiset])))


def likelihood_weight(variable: ObservedVariable, rows: Shape) -> float:
    """`total_size` over the number of rows that the data have, which lie along `rows`."""
    totals = variable.total_size or ()
    if len(totals) == 1 and (batches := minibatches_of(variable)):
        rows = batches[0].value.shape  # whichever axis they have been moved to
    pairs = zip(totals, rows or (1,), strict=False)
    return math.prod((total / n for total, n in pairs if total is not None and n), start=1.0)


def check_rows_match(variable: ObservedVariable) -> None:
    """Refuse minibatches that would pair each row with the values of another."""
    labelled = [x for x in minibatches_of(variable) if x.row_labels is not None]
    for other in labelled[1:]:
        first, second = labelled[0].row_labels, other.row_labels
        if (
            len(first) == len(second)
            and not same_labels(first, second)
            and share_labels(first, second)
        ):
            raise ValueError(
                "its Minibatches have their row labels in different orders. Take them from one "
                "table, or align them first, as `x.loc[y.index]` does"
            )


def check_same_lengths(expressions: Iterable[Expr]) -> None:
    """Name minibatches of different lengths as the cause of shapes that do not match."""
    lengths = dict.fromkeys(len(x.value) for x in minibatches_under(expressions))
    if len(lengths) > 1:
        raise ValueError(
            f"its Minibatches have {' and '.join(map(str, lengths))} rows, so they cannot take "
            "the same rows"
        ) from None


def check_no_minibatch(potential: Expr) -> None:
    if minibatches_under([potential]):
        raise ValueError(
            "it uses a Minibatch, and a Potential does not show whether it is already scaled up "
            "to the whole data. Write the unscaled term as a pm.DensityDist that observes the "
            "Minibatch"
        )
