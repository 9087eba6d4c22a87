"""Draws a scene: the portrait, the multipliers on the unit circle, and the loss curves."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from dynamics.bounds.verdicts import Verdict
from dynamics.explorer.layers import LayeredFigure
from dynamics.explorer.scene import Flow, Scene
from dynamics.figures import bounds, portraits
from dynamics.figures.style import BLUE, RED, SKY, below, entries, finish, legend
from dynamics.portraits.phase import PhaseLine
from dynamics.results import show
from dynamics.runs.single import Run

_REACH = 2.0  # of the multipliers' panel
_HUGE = 1e100
# A bare "saddle" would be read as the kind of the point.
_VERDICTS = {Verdict.SINK: "stable (sink)", Verdict.SOURCE: "unstable (source)", Verdict.SADDLE: "unstable (saddle)"}


class Panels:
    """They fill the figure above the height `floor`."""

    def __init__(self, figure: LayeredFigure, floor: float, scene: Scene, steps: int) -> None:
        def axes(left: float, bottom: float, width: float, height: float) -> Axes:
            return figure.add_axes((left, floor + bottom * (1 - floor), width, height * (1 - floor)))

        is_line = isinstance(scene.portrait, PhaseLine)
        self.figure, self.shown = figure, scene
        self.portrait = axes(0.065, 0.32, 0.39, 0.58) if is_line else axes(0.065, 0.08, 0.39, 0.82)
        self.circle, self.losses = axes(0.65, 0.56, 0.16, 0.34), axes(0.69, 0.08, 0.29, 0.32)
        portraits.frame(scene.portrait, self.portrait)
        finish(self.portrait, "", *portraits.labels(scene.portrait))
        self.clickable = [self.portrait, below(self.portrait)] if is_line else [self.portrait]
        bounds.disc(self.circle)
        self.circle.set(xlim=(-_REACH, _REACH), ylim=(-_REACH, _REACH), xticks=[-1, 0, 1], yticks=[-1, 0, 1], aspect=1)
        self.losses.set(xlim=(0, steps), xlabel="step", ylabel="loss U")
        for ax in (self.circle, self.losses):
            ax.set_navigate(False)
        self._entries: dict[str, Artist] = {}

    def draw(self, scene: Scene, controls: Sequence[Artist]) -> None:
        """`controls` are the parts of the widgets that move."""
        if scene is self.shown and self._entries:
            return
        if scene.flow is not self.shown.flow or not self._entries:
            with self.figure.layer(1, *(ax.yaxis for ax in self.clickable[1:]), *self.portrait.spines.values()):
                portraits.flow(scene.portrait, self.portrait, quick=True)
                _caption(scene.flow, self.portrait)
        with self.figure.layer(2, self.losses.yaxis, *controls):
            portraits.steps(scene.portrait, self.portrait)
            _heading(self.portrait, scene.portrait.title, 1.055)
            _ring(scene.flow, self.portrait)
            _multipliers(scene, self.circle)
            _losses(scene.runs, self.losses)
        self.shown = scene
        if entries(self.portrait).keys() - self._entries.keys():  # it only grows, because it is slow to draw
            self._entries |= entries(self.portrait)
            legend(self.portrait, self._entries)
            self.figure.touch(0)


def _write(ax: Axes, x: float, y: float, words: str, **style: Any) -> None:
    ax.text(x, y, words, transform=ax.transAxes, parse_math=False, **style)


def _heading(ax: Axes, words: str, height: float = 1.04) -> None:
    """A title would be drawn with the axes, which are kept as pixels."""
    _write(ax, 0.5, height, words, ha="center", va="bottom", fontsize=11)


def _caption(flow: Flow, ax: Axes) -> None:
    words = "Fixed points come from a search; there may be others"
    if len(flow.view.centre) > 2:
        words = textwrap.shorten(
            f"A slice, with paths projected, through {_rounded(flow.view.centre)}", 72, placeholder=" …)"
        )
    _write(ax, 0.5, 1.012, words, ha="center", va="bottom", fontsize=8, color="0.35")


def _rounded(weights: Any) -> str:
    return show(np.where(np.abs(weights) < 1e-10, 0, weights), 3)


def _ring(flow: Flow, ax: Axes) -> None:
    if flow.point:
        place = np.array(flow.point.weights, dtype=float)[flow.view.axes]
        ax.plot(place[0], place[-1], "o", ms=15.5, mfc="none", mec=BLUE, mew=2, zorder=7, label="multipliers here")


def _multipliers(scene: Scene, ax: Axes) -> None:
    (across, neutral, verdict, note), point = scene.multipliers, scene.flow.point
    sizes = abs(across)
    bounds.multipliers(ax, across[sizes <= _REACH], neutral, "")
    if (sizes > _REACH).any():
        beyond = 0.93 * _REACH * np.exp(1j * np.angle(across[np.isfinite(across) & (sizes > _REACH)]))
        for z in np.unique(beyond.round(1)):
            ax.plot(z.real, z.imag, marker=(3, 0, np.degrees(np.angle(z)) - 90), color=RED, ms=11)
    _heading(ax, f"Multipliers: {_VERDICTS.get(verdict, verdict)}")
    lines = []
    if point:
        off = "" if scene.flow.view.holds(np.array(point.weights, dtype=float)) else ", off the slice,"
        lines.append(textwrap.shorten(f"{point.title}{off} at {_rounded(point.weights)}", 100, placeholder=" …)"))
    if np.isinf(sizes).any():
        lines.append("At this Δt the step leaves the point, by another root or by overflow.")
    elif sizes.size:
        lines.append(f"largest size {show(sizes.max(), 6 if abs(sizes.max() - 1) > 1e-5 else 14)}")
    lines += [f"and {neutral} neutral (◇)"] * bool(neutral)
    words = "\n".join(textwrap.fill(line, 29) for line in (*lines, note))
    _write(ax, 1.06, 1, words, va="top", fontsize=8.5)


def _losses(runs: Sequence[Run], ax: Axes) -> None:
    """The latest run is the dark one. The scale stops short of a run that blows up, so that the others show."""
    values = np.concatenate([run.losses for run in runs])
    values = values[abs(values) < _HUGE]
    limit = 1e3 * max(1e-12, *(abs(np.nan_to_num(run.losses[0], posinf=0, neginf=0)) for run in runs))
    low, high = np.clip([values.min(), values.max()], -limit, limit) if values.size else (0, 1)
    logarithmic = low >= 0 and high > 100 * low
    if logarithmic:
        low, high = max(low, 1e-16 * high) / 2, 2 * high
    else:
        low, high = np.array([low, high]) + np.array([-1, 1]) * max(0.05 * (high - low), 1e-3 * abs(high), 1e-15)
    if logarithmic != (ax.get_yscale() == "log"):
        ax.set_ylim(1, 2)  # valid on both scales
        ax.set_yscale("log" if logarithmic else "linear")
    ax.set_ylim(low, high)
    # Few ticks, and in plain text: Matplotlib's formulas are slow to set.
    ax.yaxis.set_major_locator(LogLocator(numticks=5) if logarithmic else MaxNLocator(4))
    ax.yaxis.set_minor_locator(NullLocator())
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.5g}"))
    for run in runs:
        ax.plot(np.clip(run.losses, -_HUGE, _HUGE), color=BLUE if run is runs[-1] else SKY, lw=1 + (run is runs[-1]))
    _heading(ax, f"Latest run: {runs[-1].outcome} after {runs[-1].steps:,} steps")
