"""`theano.config`."""

from __future__ import annotations

from typing import Any

from ppl.common.old_keywords import log


class Config:
    """Theano's flags. None changes anything in ppl, and setting one says so."""

    floatX = "float64"
    device = "cpu"
    compute_test_value = "off"

    def __setattr__(self, name: str, value: Any) -> None:
        if value != getattr(self, name, None):
            log.warning("theano.config.%s = %r has no effect in ppl.", name, value)


config = Config()
