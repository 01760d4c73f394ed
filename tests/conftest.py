import signal

import matplotlib
from hypothesis import HealthCheck, settings

matplotlib.use("Agg")
# A shell starts background jobs with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
# `pytest --hypothesis-profile=long` tries new cases on each run, and many more of them.
settings.register_profile(
    "long", settings.get_profile("seeded"), derandomize=False, max_examples=2000, print_blob=True
)
settings.load_profile("seeded")
