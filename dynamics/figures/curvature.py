"""Figures of the Hessian's spectrum, and of sharpness along a run."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from dynamics.curvature.spectrum import Eigenpairs, SpectralDensity
from dynamics.curvature.tracking import Track
from dynamics.figures.style import BLUE, GREY, RED, finish, panel_below


def eigenvalues(result: Eigenpairs, ax: Axes) -> None:
    ax.errorbar(1 + np.arange(len(result.values)), result.values, result.residuals, fmt="o", color=BLUE)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    finish(ax, "Eigenvalues of the Hessian", "rank", "eigenvalue")


def density(result: SpectralDensity, ax: Axes) -> None:
    ax.hist(result.nodes, 80, weights=result.weights * result.size, color=BLUE, log=True)
    finish(ax, "The Hessian's spectrum", "eigenvalue", "estimated count")


def edge(result: Track, ax: Axes) -> None:
    name, dt = f"{'preconditioned ' * result.preconditioned}sharpness", result.settings["dt"]
    ax.plot(result.steps, result.sharpness, ".-", color=BLUE, label=name)
    if np.isfinite(result.threshold).any():
        ax.plot(result.steps, result.threshold, "--", color=RED, label="local threshold")
    below = panel_below(ax, "step", "loss U")
    below.plot(result.steps, result.losses, color=BLUE)
    if result.losses.min() > 0:
        below.set_yscale("log")
    if result.edge is not None:
        ax.axvline(result.edge, color=GREY, ls=":", label=f"edge, at step {result.edge:,}")
        below.axvline(result.edge, color=GREY, ls=":")
    finish(ax, f"{result.settings['method']}, Δt = {dt}", "", name)
