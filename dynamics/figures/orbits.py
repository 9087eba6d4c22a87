"""Figures of cycles, bifurcations and chaos."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from dynamics.figures.style import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, categories, finish, line_styles, panel_below
from dynamics.orbits.branches import Continuation, Event
from dynamics.orbits.classification import Classification
from dynamics.orbits.diagrams import OrbitDiagram
from dynamics.orbits.exponents import Lyapunov
from dynamics.orbits.modified import ModifiedFlow
from dynamics.orbits.periodic import Family, PeriodicOrbits

_EVENT_MARKERS = dict(zip(Event, "sD^*", strict=True))


def _along(dt: Any) -> tuple[Any, str]:
    """Runs are placed by Δt if that was swept, else by their number."""
    return (dt.ravel(), "Δt") if dt.size > 1 and np.ptp(dt) > 0 else (np.arange(dt.size), "run")


def classes(result: Classification, ax: Axes) -> None:
    x, xlabel = _along(result.dt)
    words = np.where(result.period > 4, "longer period", result.labels).ravel()
    low, high = (np.clip(end[..., 0].ravel(), -1e100, 1e100) for end in (result.low, result.high))
    lost = np.isin(words, ("diverged", "failed"))
    for word, colour in categories(list(dict.fromkeys(words.tolist()))).items():
        chosen = words == word
        if lost[chosen].all():
            ax.plot(
                x[chosen],
                np.full(chosen.sum(), 0.98),
                "^",
                color=colour,
                ms=4,
                label=word,
                transform=ax.get_xaxis_transform(),
            )
        else:
            ax.vlines(x[chosen], low[chosen], high[chosen], color=colour, lw=1, rasterized=True)
            ax.plot(
                np.tile(x[chosen], 2),
                np.append(low[chosen], high[chosen]),
                ".",
                color=colour,
                ms=3,
                label=word,
                rasterized=True,
            )
    finish(ax, f"What {result.settings['method']} does in the long run", xlabel, "range of the first weight")


def exponents(result: Lyapunov, ax: Axes) -> None:
    (x, xlabel), count = _along(result.dt), result.exponents.shape[-1]
    values, errors, settled = (column.reshape(-1, count) for column in (result.exponents, result.error, result.settled))
    ax.axhline(0, color="black", lw=0.7)
    for index, style in zip(range(count), line_styles(), strict=False):
        y = np.where(np.isfinite(values[:, index]), values[:, index], np.nan)
        ax.errorbar(x, y, errors[:, index], fmt=".", color=style["color"], ms=3, lw=0.6, label=f"exponent {index + 1}")
        if (open_ := (settled[:, index] == 0) & np.isfinite(y)).any():
            ax.plot(x[open_], y[open_], "o", mfc="none", mec="black", mew=0.5, ms=5, label="not settled")
    finish(ax, f"Lyapunov exponents of {result.settings['method']}", xlabel, "exponent, per step")


def cycles(result: PeriodicOrbits, ax: Axes) -> None:
    if any(isinstance(orbit, Family) for orbit in result):
        raise ValueError("These orbits hold symbols; give numbers for dt and the parameters to draw them.")
    for orbit in result:
        points = orbit.points if len(result.names) > 1 else np.hstack([orbit.points, np.roll(orbit.points, -1, axis=0)])
        colour, words = (BLUE, "stable") if orbit.stable else (RED, "unstable")
        style: dict[str, Any] = {
            "color": colour,
            "mfc": colour if orbit.stable else "white",
            "ls": "-" if orbit.stable else ":",
        }
        ax.plot(
            *np.vstack([points, points[0]])[:, :2].T,
            marker="s" if orbit.spurious else "o",
            lw=1,
            label=words + ", spurious" * orbit.spurious,
            **style,
        )
    names = result.names if len(result.names) > 1 else (result.names[0], f"next {result.names[0]}")
    finish(ax, f"Orbits of period {result.period} under {result.settings['method']}", names[0], names[1])


def diagram(result: OrbitDiagram, ax: Axes) -> None:
    middles = (result.edges[1:] + result.edges[:-1]) / 2
    lines = np.where(result.density > 0.1, result.density, 0)  # a cycle is one bin thin, so it is drawn over two
    density = np.ma.masked_equal(np.maximum(result.density, np.roll(lines, 1, axis=0)), 0)
    darkest = 8 / len(middles)  # a chaotic band spreads its steps over most of the bins
    ax.pcolormesh(result.values, middles, density, cmap="Greys", norm=LogNorm(darkest / 80, darkest), rasterized=True)
    below = panel_below(ax, result.name, "top exponent")
    below.axhline(0, color="black", lw=0.6)
    below.plot(result.values, np.maximum(result.exponents, -1e3), color=BLUE, lw=0.8)
    top = np.nanmax(result.exponents, initial=0.2)
    below.set_ylim(-max(1, top), 1.15 * top)
    for bound in result.bounds:
        ax.axvline(bound, color=RED, ls="--", lw=1.2, label=f"derived bound,\n{result.name} = {bound:.5g}")
        below.axvline(bound, color=RED, ls="--", lw=1.2)
    finish(ax, f"Orbit diagram of {result.settings['method']}", "", result.quantity)


def branches(result: Continuation, ax: Axes) -> None:
    for values, points, radius in result.branches:
        stable = radius < 1
        for shown, style, words in (
            (stable, {"color": BLUE, "lw": 1.6}, "stable"),
            (~stable, {"color": GREY, "lw": 1, "ls": "--"}, "unstable"),
        ):
            if shown.any():
                joined = shown | (np.convolve(shown, [1, 1, 1])[1:-1] > 0) & (
                    words == "unstable"
                )  # so that the parts meet
                ax.plot(values, np.where(joined[:, None], points[..., 0], np.nan), **style)  # type: ignore[arg-type]
                ax.plot([], [], label=words, **style)  # type: ignore[arg-type]
    for found in result.bifurcations:
        colour = {"hard": RED, "soft": GREEN, "degenerate": PURPLE}.get(found.onset, ORANGE)
        words = found.event + f" ({found.onset})" * bool(found.onset)
        ax.plot(
            found.value,
            found.weights[0],
            _EVENT_MARKERS[found.event],
            color=colour,
            mec="black",
            mew=0.5,
            ms=7,
            label=words,
        )
    finish(ax, f"Fixed points and cycles of {result.settings['method']}", result.name, result.names[0])


def modified(result: ModifiedFlow, ax: Axes) -> None:
    if not len(result.step_sizes):
        raise ValueError("The figure compares runs with both flows; give modified_flow a start.")
    ax.loglog(result.step_sizes, result.errors[:, 0], "o-", color=ORANGE, label="from the flow of U")
    ax.loglog(result.step_sizes, result.errors[:, 1], "s--", color=BLUE, label="from the modified flow")
    ax.grid(color="0.9")
    finish(ax, f"The flow that {result.method} follows", "Δt", f"distance at t = {result.settings['time']:g}")
