"""Time ppl beside other samplers. Run `python -m benchmarks --help`."""
