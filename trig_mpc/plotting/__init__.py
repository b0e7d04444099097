"""Plots of runs, learned functions and margins. Each call takes axes, and returns them."""

from .learning import plot_errors, plot_function, plot_tradeoff
from .margins import plot_margins
from .run import plot_run

__all__ = ["plot_errors", "plot_function", "plot_margins", "plot_run", "plot_tradeoff"]
