"""Reading back what a figure shows."""

import numpy as np


def labelled(ax, label):
    return [line for line in ax.lines if line.get_label() == label]


def unlabelled(ax):
    return [line for line in ax.lines if line.get_label().startswith("_child")]


def texts(ax):
    return [text.get_text() for text in ax.texts]


def legend_texts(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def footnote(ax):
    return " ".join(ax.figure.get_supxlabel().split())


def distance(line, exact):
    """Total variation between a drawn density and a SciPy distribution, over the drawn range."""
    x, y = line.get_data()
    return np.trapezoid(np.abs(y - exact.pdf(x)), x) / 2


def height_at(line, x):
    return np.interp(x, *line.get_data())
