"""One variable in a notebook. Its `repr` stays its bare name, which messages and formulas use."""

from __future__ import annotations

import html
from typing import Any


class Displayed:
    """IPython shows the variable's line of its model's table."""

    def _description(self) -> str:
        from ppl.model import display

        notes = display._notes(self)
        return f"{self!r} {display._definition(self)}" + f"  [{notes}]" * bool(notes)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        # Within a list or a dict, the name is enough.
        printer.text(repr(self) if len(printer.stack) > 1 else self._description())

    def _repr_html_(self) -> str:
        return f"<code>{html.escape(self._description())}</code>"
