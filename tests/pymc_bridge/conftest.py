import os

# PyMC's side of each comparison runs as Python, since compiling it would take most of the time.
os.environ.setdefault("PYTENSOR_FLAGS", "mode=FAST_COMPILE,cxx=")
