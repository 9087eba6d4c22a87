"""Figures of outcomes over a plane."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, to_rgba

from dynamics.figures.style import BLUE, RED, categories, finish
from dynamics.maps.attraction import Basins
from dynamics.maps.trainable import LargestStep, TrainabilityMap
from dynamics.runs.outcomes import Outcome

_NAMED = 12


def _picture(ax: Axes, x: Any, y: Any, colours: Any) -> None:
    """`colours[j, i]` at `(x[i], y[j])`. An axis whose values grow by a constant factor is drawn as logarithmic."""
    for values, set_scale in ((x, ax.set_xscale), (y, ax.set_yscale)):
        if (
            len(values) > 2
            and values.min() > 0
            and np.allclose(np.diff(np.log(values), 2), 0)
            and not np.allclose(np.diff(values, 2), 0, atol=0)
        ):
            set_scale("log")
    ax.pcolormesh(x, y, colours, rasterized=True)
    ax.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
    ax.set_box_aspect(1)


def _axis_label(name: str) -> str:
    if name.startswith("dt_"):
        return f"Δt of {'layer ' * name[3:].isdigit()}{name[3:]}"
    return {"dt": "Δt", "scale": "scale of the start"}.get(name, name)


def basins(result: Basins, ax: Axes) -> None:
    colours = list(categories([attractor.name for attractor in result.attractors]).values())
    _picture(ax, result.x, result.y, np.array([to_rgba(colour) for colour in colours])[result.labels])
    for attractor, colour in zip(result.attractors[:_NAMED], colours, strict=False):
        ax.fill([], [], color=colour, label=f"{attractor.name}: {attractor.share:.1%}")
    finish(
        ax, f"Basins of {result.settings['method']}, Δt = {result.settings['dt']:g}", result.names[0], result.names[1]
    )


def trainability(result: TrainabilityMap, ax: Axes) -> None:
    """Blue converges and orange diverges, each the darker the sooner."""
    colours = np.where(result.trains[..., None], to_rgba("0.93"), to_rgba("0.6"))
    timed = np.zeros(result.trains.shape, dtype=bool)
    norm = LogNorm(max(min(result.steps.min(), result.settings["steps"] / 10), 1), max(result.settings["steps"], 2))
    for place, (outcome, name) in enumerate(((Outcome.CONVERGED, "Blues_r"), (Outcome.DIVERGED, "Oranges_r"))):
        chosen, shades = result.outcome == outcome, ListedColormap(colormaps[name](np.linspace(0, 0.75, 256)))
        colours[chosen], timed = shades(norm(np.maximum(result.steps[chosen], 1))), timed | chosen
        if chosen.any():
            bar = ax.figure.colorbar(
                ScalarMappable(norm, shades), cax=ax.inset_axes((1.04 + 0.24 * place, 0, 0.04, 0.72))
            )
            bar.set_label(f"steps to {outcome.removesuffix('d')}")
    _picture(ax, result.x, result.y, colours.swapaxes(0, 1))
    for shown, colour, words in (
        (result.trains, "0.93", "lowers the loss, unsettled"),
        (~result.trains, "0.6", "does not lower the loss"),
    ):
        if (shown & ~timed).any():
            ax.fill([], [], fc=colour, ec="0.5", label=words)
    x, y = map(_axis_label, result.names)
    finish(ax, f"Where {result.settings['method']} trains in {result.settings['steps']:,} steps", x, y)


def largest_step(result: LargestStep, ax: Axes) -> None:
    ax.semilogx(result.step_sizes, 100 * result.shares, color=BLUE, label="starts that train")
    if result.dt is not None and np.isfinite(result.dt):
        ax.axvline(result.dt, color=RED, ls="--", label=f"largest for {result.share:.0%}:\nΔt = {result.dt:.4g}")
        ax.set_xlim(result.step_sizes[result.shares > 0].min() / 10, result.step_sizes[result.shares > 0].max() * 10)
    finish(ax, f"{result.settings['method']} within {result.settings['steps']:,} steps", "Δt", "starts that train (%)")
