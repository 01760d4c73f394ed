"""Running code that was written for PyMC3, Theano and the ArviZ of their time.

Old spellings work on `ppl` itself. `ppl.compat.theano` and `ppl.compat.arviz` stand in for those
packages, and `install()` gives all three their old names.
"""

from typing import TYPE_CHECKING

from ppl.lazy import on_first_use

if TYPE_CHECKING:
    from ppl.compat import arviz, theano
    from ppl.compat.aliases import install

__all__ = ["arviz", "install", "theano"]

__getattr__, __dir__ = on_first_use(__name__)
