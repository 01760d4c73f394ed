"""Decorators that let a function be called as PyMC3 and early ArviZ called it."""

from __future__ import annotations

import functools
import inspect
import logging
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

from ppl.common.spellings import OLD_KEYWORDS, Keywords, Meaning

F = TypeVar("F", bound=Callable[..., Any])

log = logging.getLogger("ppl")


def old_keywords(function: F) -> F:
    """Accept the keywords that `OLD_KEYWORDS` lists under the function's name."""
    name, meanings = function.__name__, OLD_KEYWORDS[function.__name__]

    @functools.wraps(function)
    def translated(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **_translate(name, function, meanings, kwargs))

    return cast(F, translated)


def old_form(form: Callable[..., Any]) -> Callable[[F], F]:
    """Route calls through `form(function, ...)`, where old ones differ by more than a keyword."""

    def decorate(function: F) -> F:
        @functools.wraps(function)
        def reformed(*args: Any, **kwargs: Any) -> Any:
            return form(function, *args, **kwargs)

        return cast(F, reformed)

    return decorate


def _translate(
    name: str, function: Callable[..., Any], meanings: Mapping[str, Meaning], given: Keywords
) -> Keywords:
    if meanings.keys().isdisjoint(given):
        return given
    own = inspect.signature(function).parameters
    old = {key: value for key, value in given.items() if key in meanings and key not in own}
    result = {key: value for key, value in given.items() if key not in old}
    for key, value in old.items():
        meaning = meanings[key]
        if meaning is None:
            if value is not None and value is not False:
                log.warning("%s: %s has no effect in ppl.", name, key)
            continue
        for new, setting in (
            {meaning: value} if isinstance(meaning, str) else meaning(value)
        ).items():
            if setting is None:
                continue
            if result.get(new) is not None:
                raise TypeError(f"{name}() got {new!r} twice, once as the older {key!r}.")
            result[new] = setting
    return result
