"""Figures of outcomes over a plane."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize, to_rgba

from dynamics.figures.style import BLUE, GREY, RED, categories, finish
from dynamics.maps.attraction import Basins
from dynamics.maps.trainable import LargestStep, TrainabilityMap
from dynamics.runs.outcomes import Outcome

_NAMED = 12
_ENDS = (Outcome.CONVERGED, Outcome.DIVERGED)
_HUGE = 1e100
# The blues are mostly darker than the oranges, so that the boundary also shows in grey.
_PALETTES = (
    ListedColormap(colormaps["Blues_r"](np.linspace(0, 0.6, 256))),
    ListedColormap(colormaps["Oranges_r"](np.linspace(0.35, 0.85, 256))),
)


def _is_even(values: Any) -> bool:
    return np.allclose(np.diff(values), values[1] - values[0], rtol=1e-6, atol=0)


def _picture(ax: Axes, x: Any, y: Any, colours: Any) -> None:
    """`colours[j, i]` at `(x[i], y[j])`. An axis whose values grow by a constant factor is drawn as logarithmic."""
    for values, set_scale in ((x, ax.set_xscale), (y, ax.set_yscale)):
        if len(values) > 2 and values.min() > 0 and _is_even(np.log(values)) and not _is_even(values):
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


def trainability(result: TrainabilityMap, ax: Axes, shade: str | None = None) -> None:
    """Blue trains and orange does not. The `shade` is the "steps" to the end if most runs ended, else the "loss"."""
    if shade not in (None, "steps", "loss"):
        raise ValueError(f"A map cannot be shaded by {shade!r}; choose 'steps' or 'loss'.")
    if shade == "steps" or (shade is None and np.mean(result.steps < result.settings["steps"]) > 0.5):
        values, parts = result.steps, {f"steps to {o.removesuffix('d')}": result.outcome == o for o in _ENDS}
    else:
        values, parts = result.loss, {"final loss, lowered": result.trains, "final loss, not lowered": ~result.trains}
    colours = np.where(result.trains[..., None], to_rgba("0.93"), to_rgba("0.6"))
    plain, place = np.ones(result.trains.shape, dtype=bool), 1.04
    for (words, chosen), palette in zip(parts.items(), _PALETTES, strict=True):
        if chosen.any():
            seen = np.clip(np.nan_to_num(values[chosen], nan=_HUGE), -_HUGE, _HUGE)
            shades = ScalarMappable(norm := _norm(seen), palette)
            colours[chosen], plain = shades.to_rgba(np.clip(seen, norm.vmin, norm.vmax)), plain & ~chosen
            bar = ax.figure.colorbar(shades, cax=ax.inset_axes((place, 0, 0.04, 0.8)), label=words)
            bar.ax.tick_params(which="minor", labelright=False)
            place += 0.28
    _picture(ax, result.x, result.y, colours.swapaxes(0, 1))
    for shown, colour, words in (
        (result.trains, "0.93", "lowers the loss, unsettled"),
        (~result.trains, "0.6", "does not lower the loss"),
    ):
        if (shown & plain).any():
            ax.fill([], [], fc=colour, ec="0.5", label=words)
    x, y = map(_axis_label, result.names)
    finish(ax, f"Where {result.settings['method']} trains in {result.settings['steps']:,} steps", x, y)


def _norm(values: Any) -> Normalize:
    """Without the outliers, which would take up most of the shades."""
    low, high = np.quantile(values, [0.01, 0.99])
    return LogNorm(low, high) if 0 < 30 * low < high else Normalize(low, high if high > low else low + max(abs(low), 1))


def largest_step(result: LargestStep, ax: Axes) -> None:
    ax.semilogx(result.step_sizes, 100 * result.shares, ".-", color=BLUE, label="starts that train")
    ax.axhline(100 * result.share, color=GREY, ls=":", label=f"the share asked for, {result.share:.0%}")
    if result.dt is not None and np.isfinite(result.dt):
        ax.axvline(result.dt, color=RED, ls="--", label=f"the largest step that\nreaches it, Δt = {result.dt:.4g}")
        ax.set_xlim(result.step_sizes[result.shares > 0].min() / 10, result.step_sizes[result.shares > 0].max() * 10)
    ax.set_ylim(-3, 103)
    title = f"Step sizes at which {result.settings['method']} trains in {result.settings['steps']:,} steps"
    finish(ax, title, "Δt", "starts that train (%)")
