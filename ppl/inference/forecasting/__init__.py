"""The parts of `forecast`: the fitted model, its axis of time, and its rows to come."""
