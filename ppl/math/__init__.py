"""Functions of model expressions, with NumPy's names and rules.

They also take numbers, arrays, pandas objects and lists, and return expressions:

    p = pm.math.sigmoid(intercept[group] + pm.math.dot(X, slopes))

Importing these functions also makes indexing, methods and NumPy's functions work on expressions.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

from ppl.math import choice  # noqa: E402, F401  # a pickle may name its operation
