"""Figures of cycles, bifurcations and chaos."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import MaxNLocator

from dynamics.figures.style import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, SKY, finish, line_styles, panel_below
from dynamics.orbits.branches import Continuation, Event
from dynamics.orbits.classification import Classification
from dynamics.orbits.diagrams import OrbitDiagram
from dynamics.orbits.exponents import Lyapunov
from dynamics.orbits.modified import ModifiedFlow
from dynamics.orbits.periodic import Family, PeriodicOrbits
from dynamics.runs.outcomes import Outcome

_EVENT_MARKERS = dict(zip(Event, "sD^*", strict=True))
# In the legend's order. A sort of run has the same colour in every figure.
_SORTS = {
    "converged": BLUE,
    "spurious": "#882255",
    "period 2": GREEN,
    "period 4": SKY,
    "other period": PURPLE,
    "chaotic": ORANGE,
    "escaping": "#332288",
    "undecided": GREY,
    "diverged": RED,
    "failed": "black",
}


def _along(ax: Axes, dt: Any) -> tuple[Any, str]:
    """Runs are placed by Δt if that was swept, else by their number."""
    if dt.size > 1 and np.ptp(dt) > 0:
        return dt.ravel(), "Δt"
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return np.arange(dt.size), "run"


def _off_the_top(ax: Axes, x: Any, sort: str) -> None:
    """Marks the runs that have no value to draw."""
    if len(x):
        top = ax.get_xaxis_transform()
        ax.plot(x, np.full(len(x), 0.985), "^", color=_SORTS[sort], ms=5, label=sort, transform=top)


def classes(result: Classification, ax: Axes) -> None:
    x, xlabel = _along(ax, result.dt)
    outcomes, periods = result.outcome.ravel(), result.period.ravel()
    cycles = np.select([periods == 2, periods == 4], ["period 2", "period 4"], "other period")
    sorts = np.where(outcomes == Outcome.PERIODIC, cycles, outcomes)
    low, high = (np.clip(end[..., 0].ravel(), -1e100, 1e100) for end in (result.low, result.high))
    width = np.clip(400 / len(x), 1, 6)
    for sort, colour in _SORTS.items():
        chosen = sorts == sort
        if sort in ("diverged", "failed"):
            _off_the_top(ax, x[chosen], sort)
        elif chosen.any():
            ax.vlines(x[chosen], low[chosen], high[chosen], color=colour, lw=width, rasterized=True)
            ends = np.append(low[chosen], high[chosen])
            ax.plot(np.tile(x[chosen], 2), ends, "o", color=colour, ms=width + 1, mew=0, rasterized=True)
            ax.fill([], [], color=colour, label=sort)
    weight = result.names[0] if result.names else "the first weight"
    finish(ax, f"What {result.settings['method']} does in the long run", xlabel, f"range of {weight}")


def exponents(result: Lyapunov, ax: Axes) -> None:
    count, lone = result.exponents.shape[-1], result.exponents.ndim == 1
    # One run's exponents are drawn side by side.
    x, xlabel = _along(ax, np.ones(count) if lone else result.dt)
    values, errors, settled = (c.reshape(len(x), -1) for c in (result.exponents, result.error, result.settled))
    x, xlabel, size = x + lone, "rank" if lone else xlabel, 3 if len(x) > 50 else 6
    ax.axhline(0, color="black", lw=0.7)
    for index, (y, style, marker) in enumerate(zip(values.T, line_styles(), cycle("osD^v"), strict=False)):
        y = np.where(np.isfinite(y), y, np.nan)
        words = "exponent" if lone else f"exponent {index + 1}" if index else "largest exponent"
        ax.errorbar(x, y, errors[:, index], fmt="none", color=style["color"], lw=0.6)
        ax.plot(x, y, marker, color=style["color"], ms=size, mew=0, label=f"{words},\n± standard error")
        if (open_ := (settled[:, index] == 0) & np.isfinite(y)).any():
            ax.plot(x[open_], y[open_], "o", mfc="none", mec="black", mew=0.6, ms=size + 4, label="not settled")
    for sort in "diverged", "failed":
        _off_the_top(ax, x[np.broadcast_to(result.outcome.ravel() == sort, len(x))], sort)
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
    if len(result.names) == 1:
        ax.axline((0, 0), slope=1, color="0.8", lw=0.8, zorder=0, label="at rest")
    names = result.names if len(result.names) > 1 else (result.names[0], f"next {result.names[0]}")
    step = f", Δt = {result.settings['dt']}" if result.settings.get("dt") else ""
    finish(ax, f"Orbits of period {result.period} under {result.settings['method']}{step}", names[0], names[1])


def diagram(result: OrbitDiagram, ax: Axes) -> None:
    middles = (result.edges[1:] + result.edges[:-1]) / 2
    density = np.ma.masked_equal(result.density, 0)
    darkest = 8 / len(middles)  # a chaotic band spreads its steps over most of the bins
    ax.pcolormesh(result.values, middles, density, cmap="Greys", norm=LogNorm(darkest / 80, darkest), rasterized=True)
    rows, columns = np.nonzero(result.density > 0.05)  # a cycle is one bin thin, and could fall between the pixels
    ax.plot(result.values[columns], middles[rows], "o", color="black", ms=1, mew=0, rasterized=True)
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
        words = f"period doubles\n({found.onset} flip)" if found.event is Event.FLIP else found.event
        ax.plot(
            found.value,
            found.weights[0],
            _EVENT_MARKERS[found.event],
            color=colour,
            mec="black",
            mew=0.5,
            ms=max(3, 7 - np.log2(found.period)),  # later doublings crowd together
            label=words if words not in ax.get_legend_handles_labels()[1] else None,
        )
    finish(ax, f"Fixed points and cycles of {result.settings['method']}", result.name, result.names[0])


def modified(result: ModifiedFlow, ax: Axes) -> None:
    if not len(result.step_sizes):
        raise ValueError("The figure compares runs with both flows; give modified_flow a start.")
    curves = (("the flow of U", "o-", ORANGE), ("the modified flow", "s--", BLUE))
    for errors, (flow, style, colour) in zip(result.errors.T, curves, strict=True):
        shown = np.isfinite(errors) & (errors > 0)
        sizes, errors = result.step_sizes[shown], errors[shown]
        slope = f",\nslope {np.polyfit(np.log(sizes), np.log(errors), 1)[0]:.2f}" if len(sizes) > 1 else ""
        ax.loglog(sizes, errors, style, color=colour, label=f"from {flow}{slope}")
    ax.grid(color="0.9")
    finish(ax, f"The flow that {result.method} follows", "Δt", f"the run's distance at t = {result.settings['time']:g}")
