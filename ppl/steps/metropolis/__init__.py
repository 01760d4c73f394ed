"""Metropolis-Hastings step methods."""
