"""Members that later PyMC and ArviZ give a model or a result, for their `__getattr__`.

They are looked up last, so a variable that is called `mean` or `debug` keeps its attribute.
"""

from __future__ import annotations

import pkgutil
from typing import Any

from ppl.common.spellings import LATER_MEMBERS


def later_member(owner: object, kind: str, name: str, error: str) -> Any:
    """The method or property `name` of `owner`, or else an `AttributeError` that says `error`."""
    module, names = LATER_MEMBERS[kind]
    if name not in names:
        raise AttributeError(error)
    return pkgutil.resolve_name(f"ppl.{module}:{name}").__get__(owner)
