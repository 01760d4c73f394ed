"""Matching the draws of a trace to a model, to predict from them."""
