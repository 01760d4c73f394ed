"""Fewer points to draw, with the extremes kept."""

from __future__ import annotations

import logging
import math

import numpy as np

from ppl.plots.canvas import Notes


def envelope(series: np.ndarray, most: int, notes: Notes) -> np.ndarray:
    """Indices of about `most` points whose line covers the same pixels as the whole series."""
    if series.size <= most:
        return np.arange(series.size)
    run = math.ceil(2 * series.size / most)
    notes.add(f"Lines join the lowest and highest of every {run:,} draws.", logging.INFO)
    runs = np.pad(series, (0, -series.size % run), mode="edge").reshape(-1, run)
    finite, starts = np.isfinite(runs), np.arange(0, series.size, run)
    lowest = starts + np.where(finite, runs, np.inf).argmin(axis=1)
    highest = starts + np.where(finite, runs, -np.inf).argmax(axis=1)
    return np.unique(np.r_[0, lowest, highest, series.size - 1])


def scatter_subset(columns: np.ndarray, most: int, notes: Notes, what: str = "draws") -> np.ndarray:
    """Indices of about `most` draws of (variables, draws), with each variable's two extremes."""
    count = columns.shape[1]
    if count <= most:
        return np.arange(count)
    finite = np.isfinite(columns)
    lowest = np.where(finite, columns, np.inf).argmin(axis=1)
    highest = np.where(finite, columns, -np.inf).argmax(axis=1)
    notes.add(f"Showing {most:,} of {count:,} {what}, and the extremes.", logging.INFO)
    return np.unique(np.r_[np.linspace(0, count - 1, most).astype(int), lowest, highest])
