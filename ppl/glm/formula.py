"""The parts of a formula: its response, common terms, offsets and group terms.

formulaic's tokenizer finds each `(effects | groups)`, and its parser reads both sides and the rest.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ppl.glm.factors import Factor

_EXAMPLE = "as in y ~ x + (1 + x | g)"


class GroupTerm(NamedTuple):
    """`(effects | by)`, for one grouping: `a/b` gives two of these."""

    effects: Any
    by: list[Factor]
    is_correlated: bool


class Parts(NamedTuple):
    """`response`, `common` and each group term's `effects` are formulaic's lists of terms."""

    response: Any
    common: Any
    offsets: list[Factor]
    groups: list[GroupTerm]


def parse(formula: str, columns: Sequence[str]) -> Parts:
    """`columns` are those that a `.` may stand for, unless they are groups or in an offset."""
    from formulaic import SimpleFormula

    groups: dict[str, list[GroupTerm]] = {}
    rest, done = "", 0
    for number, (start, bar, end) in enumerate(_group_terms(formula)):
        if bar.token not in ("|", "||") or start < done:
            raise _misplaced(formula)
        effects, by = formula[start + 1 : bar.source_start], formula[bar.source_end + 1 : end]
        name = f"__group_term_{number}"
        groups[name] = list(_expand(formula[start : end + 1], effects, by, bar.token == "|"))
        rest, done = f"{rest}{formula[done:start]} {name} ", end + 1
    rest += formula[done:]
    apart = [x for terms in groups.values() for term in terms for x in term.by]
    taken = {name for x in [*apart, *_offsets(formula)] for name in x.names}
    parsed = _terms(rest, [name for name in columns if name not in taken])
    left, right = getattr(parsed, "lhs", None), getattr(parsed, "rhs", parsed)
    if not all(isinstance(x, SimpleFormula | None) for x in (left, right)):
        raise _misplaced(formula)

    def is_special(term: Any) -> bool:
        return any(x.expr in groups or _is_offset(x.expr) for x in term.factors)

    special = [term.factors for term in right if is_special(term)]
    names = [factors[0].expr for factors in special]
    inner = [term for terms in groups.values() for x in terms for term in x.effects]
    if (
        any(len(factors) > 1 for factors in special)
        or any(map(is_special, [*(left or ()), *inner]))
        or not set(groups) <= set(names)
    ):
        raise ValueError(
            f"In {formula!r}, each group term and each offset(...) must be added by itself, after "
            "the `~`, as in y ~ x + offset(z) + (1 + x | g)."
        )
    return Parts(
        left,
        SimpleFormula([term for term in right if not is_special(term)]),
        [Factor(name[len("offset(") : -1]) for name in names if name not in groups],
        [term for terms in groups.values() for term in terms],
    )


def _misplaced(formula: str) -> ValueError:
    return ValueError(f"{formula!r} has a `|` out of place. Write a group term {_EXAMPLE}.")


def _terms(text: str, columns: Sequence[str] | None = None, intercept: bool = True) -> Any:
    from formulaic import Formula
    from formulaic.parser import DefaultFormulaParser

    context = {} if columns is None else {"__formulaic_variables_available__": columns}
    context["__formulaic_variables_used_lhs__"] = []
    parser = DefaultFormulaParser(include_intercept=intercept)
    return Formula(text, _parser=parser, _context=context)


def _tokens(formula: str) -> list[Any]:
    from formulaic.parser.algos.tokenize import tokenize

    return list(tokenize(formula))


def _group_terms(formula: str) -> Iterator[tuple[int, Any, int]]:
    """The place of the opening parenthesis, the token of the bar, and the place of the closing."""
    opened: list[int] = []
    bar, depth = None, 0
    for token in _tokens(formula):
        kind = token.kind.value if token.kind else None
        if kind == "operator" and "|" in token.token:
            if bar is not None or not opened:
                raise _misplaced(formula)
            bar, depth = token, len(opened)
        elif kind == "context" and token.token == "(":
            opened.append(token.source_start)
        elif kind == "context" and token.token == ")" and opened:
            start = opened.pop()
            if bar is not None and len(opened) < depth:
                yield start, bar, token.source_start
                bar = None


def _expand(text: str, effects: str, by: str, is_correlated: bool) -> Iterator[GroupTerm]:
    from formulaic import SimpleFormula

    groupings = _terms(by, intercept=False)
    sides = groupings, _terms(effects)
    if not (effects.strip() and all(isinstance(x, SimpleFormula) and len(x) for x in sides)):
        raise ValueError(f"{text} needs effects before its bar and groups after it, {_EXAMPLE}.")
    for term in groupings:
        if any(x.eval_method.value == "literal" for x in term.factors):
            raise ValueError(f"{text} needs columns after its bar, {_EXAMPLE}.")
        yield GroupTerm(_terms(effects), list(map(Factor.of, term.factors)), is_correlated)


def _is_offset(text: str) -> bool:
    return text.startswith("offset(") and text.endswith(")")


def _offsets(formula: str) -> Iterator[Factor]:
    for before, token in itertools.pairwise(_tokens(formula)):
        if _is_offset(token.token):
            if before.token.endswith("-"):  # it would remove a term that is not there
                raise ValueError(f"To subtract {token.token}, add it with the minus sign inside.")
            yield Factor(token.token)
