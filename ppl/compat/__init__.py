"""Running code that was written for PyMC3, Theano and the ArviZ of their time.

Old spellings work on `ppl` itself. `ppl.compat.theano` and `ppl.compat.arviz` stand in for those
packages, and `install()` gives all three their old names.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
