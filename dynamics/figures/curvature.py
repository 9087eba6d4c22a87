"""Figures of the Hessian's spectrum, and of sharpness along a run."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator

from dynamics.curvature.spectrum import Eigenpairs, SpectralDensity
from dynamics.curvature.tracking import Track
from dynamics.figures.style import BLUE, GREY, RED, finish, panel_below
from dynamics.results import show


def eigenvalues(result: Eigenpairs, ax: Axes) -> None:
    ranks = 1 + np.arange(len(result.values))
    ax.axhline(0, color="black", lw=0.7)
    ax.vlines(ranks, 0, result.values, color="0.8", zorder=0)
    ax.errorbar(ranks, result.values, result.residuals, fmt="o", color=BLUE, label="eigenvalue,\n± residual")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    finish(ax, "Extreme eigenvalues of the Hessian", "rank, from the end of the spectrum", "eigenvalue")


def density(result: SpectralDensity, ax: Axes) -> None:
    counts, *_ = ax.hist(result.nodes, 80, weights=result.weights * result.size, color=BLUE, log=True)
    ax.set_ylim(0.05, 2 * np.max(counts))  # far less than one eigenvalue is the quadrature's noise
    finish(ax, f"The spectrum of the Hessian: {result.size:,} eigenvalues", "eigenvalue", "estimated count in each bin")


def _logarithmic(ax: Axes, values: np.ndarray) -> None:
    ax.set_yscale("log")
    if values.max() < 100 * values.min():  # too few powers of ten to read it by
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.tick_params(axis="y", which="minor", labelleft=False)


def edge(result: Track, ax: Axes) -> None:
    name, dt = f"{'preconditioned ' * result.preconditioned}sharpness", result.settings["dt"]
    ax.plot(result.steps, result.sharpness, ".-", color=BLUE, label=name)
    if np.isfinite(result.threshold).any():
        ax.plot(result.steps, result.threshold, "--", color=RED, label="local threshold")
    lowest, peak = result.sharpness.min(), result.sharpness.max()
    if lowest > 0 and peak > 3 * result.threshold.max():  # as on Adam's first step
        _logarithmic(ax, result.sharpness)
    elif lowest > 0 and ax.get_ylim()[1] > (top := 1.5 * max(peak, result.threshold.min())):  # as in a warm-up
        ax.set_ylim(0, top)
    below = panel_below(ax, "step", "loss U")
    below.plot(result.steps, result.losses, color=BLUE)
    if 0 < 5 * result.losses.min() < result.losses.max():
        _logarithmic(below, result.losses)
    if result.edge:  # a run that starts past the threshold has no arrival to mark
        ax.axvline(result.edge, color=GREY, ls=":", label=f"edge, at step {result.edge:,}")
        below.axvline(result.edge, color=GREY, ls=":")
    finish(ax, f"{result.settings['method']}, Δt = {show(dt)}", "", name)
