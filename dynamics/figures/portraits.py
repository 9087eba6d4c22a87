"""Figures of the flow and of what it ends on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from contourpy import contour_generator
from matplotlib.axes import Axes

from dynamics.equilibria.points import FixedPoints
from dynamics.figures.style import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, SKY, below, finish, mark, panel_below
from dynamics.portraits.phase import PhaseLine, PhasePlane, Portrait
from symbolic.formulas.numbers import Floats

_FAR = 1e9


def portrait(result: Portrait, ax: Axes) -> None:
    """In three parts, which the explorer and animations renew separately."""
    frame(result, ax)
    flow(result, ax)
    steps(result, ax)
    finish(ax, title(result), *labels(result))


def title(result: Portrait) -> str:
    is_slice = isinstance(result, PhasePlane) and result.slice_through is not None
    return result.title + "\nA slice: the other weights are held, and paths are projected" * is_slice


def labels(result: Portrait) -> tuple[str, str]:
    return result.names if isinstance(result, PhasePlane) else ("", f"next {result.name}")


def frame(result: Portrait, ax: Axes) -> None:
    """One weight gets a second panel, for the flow's rate."""
    if isinstance(result, PhasePlane):
        ax.set(xlim=(result.x[0], result.x[-1]), ylim=(result.y[0], result.y[-1]), box_aspect=1)
        ax.ticklabel_format(scilimits=(-3, 4))  # longer numbers would run into each other
        return
    panel_below(ax, result.name, f"d{result.name}/dt").axhline(0, color="black", lw=1)
    ax.set(xlim=(result.w[0], result.w[-1]), ylim=(result.w[0], result.w[-1]))


def flow(result: Portrait, ax: Axes, quick: bool = False) -> None:
    """What does not depend on the method. If `quick`, arrows stand in for streamlines, which are slow to trace."""
    if isinstance(result, PhaseLine):
        _rate(result, ax)
        return
    _landscape(result, ax, quick)
    _join(ax, result.separatrices, color=PURPLE, lw=1.6, label="separatrix")
    for points, _, is_line in result.curves:
        ax.plot(*points.T, "-" if is_line else ".", color="black", lw=1.3, ms=2, zorder=2.1, label="fixed points")
    _join(ax, result.flows, color=BLUE, lw=1.8, zorder=2.2, label="true flow")


def steps(result: Portrait, ax: Axes, count: int | None = None) -> None:
    """The runs, or their first `count` steps, with the fixed points on top."""
    shown = [path[: None if count is None else count + 1] for path in paths(result)]
    if isinstance(result, PhaseLine):
        if result.image is not None:
            ax.plot(result.w, np.clip(result.image, -_FAR, _FAR), color=BLUE, lw=2, label="one step")
        corners = [np.repeat(path, 2) for path in shown]
        shown = [np.column_stack([w[:-1], w[1:]]) for w in corners]
        _join(ax, shown, color=RED, lw=1, label="runs")
    else:
        for points, attracts, is_line in result.curves:
            if attracts is not None and attracts.any():
                stable = np.where(attracts[:, None], points, np.nan)
                ax.plot(*stable.T, "-" if is_line else ".", color=GREEN, lw=4.5, zorder=1.9, label="stable at this Δt")
        _join(ax, shown, color=RED, marker="o", lw=0.8, ms=3, zorder=2.3, label="steps")
    _join(ax, [path[:1] for path in shown], color=RED, marker="s", ls="none", ms=6, zorder=2.3, label="start")
    for kind in dict.fromkeys(kind for _, kind in result.marks):
        places = np.array([at for at, other in result.marks if other is kind]).T
        mark(ax, places[0], places[-1], kind)
        if isinstance(result, PhaseLine):
            mark(below(ax), places[0], 0 * places[0], kind)


def paths(result: Portrait) -> Sequence[Floats]:
    return result.steps if isinstance(result, PhasePlane) else [run.path for run in result.runs]


def _join(ax: Axes, curves: Sequence[Floats], **style: Any) -> None:
    """Many curves as one line with gaps, which is far quicker to draw."""
    if len(curves):
        points = np.vstack([part for curve in curves for part in (curve, [np.nan, np.nan])])
        # Shrinking a far point as a whole keeps the direction in which its path leaves the picture.
        ax.plot(*(points / np.maximum(abs(points).max(axis=1, keepdims=True) / _FAR, 1)).T, **style)


def _rate(line: PhaseLine, ax: Axes) -> None:
    ax.plot(line.w[[0, -1]], line.w[[0, -1]], color=GREY, lw=1, label="no change")
    panel, finite = below(ax), line.rate[np.isfinite(line.rate)]
    reach = min(np.quantile(abs(finite), 0.75) if finite.size else 0, _FAR**10) or 1
    panel.set_ylim(-1.5 * reach, 1.5 * reach)
    panel.plot(line.w, np.clip(line.rate, -_FAR * reach, _FAR * reach), color=GREEN)
    w, rate = line.w[25::50], line.rate[25::50]
    for marker, moving in ((">", rate > 0), ("<", rate < 0)):
        panel.plot(w[moving], 0 * w[moving], marker, color=GREEN, ms=6)


def _landscape(plane: PhasePlane, ax: Axes, quick: bool) -> None:
    loss, rate = np.ma.masked_invalid(plane.loss), np.ma.masked_invalid(plane.rate)
    levels = np.unique(np.quantile(loss.compressed(), np.linspace(0, 1, 15) ** 1.5)) if loss.count() else ()
    if len(levels) > 1:
        shades = [str(0.99 - 0.2 * index / len(levels)) for index in range(len(levels))]
        ax.contourf(plane.x, plane.y, loss, levels=levels, colors=shades).set(edgecolor="0.75", linewidth=0.2)
        ax.fill([], [], color="0.88", label="loss (lighter is lower)")
        u, v = np.moveaxis(rate / np.ma.maximum(np.ma.abs(rate).max(axis=-1, keepdims=True), 1e-300), -1, 0)
        if quick:
            some = slice(2, None, len(plane.x) // 16)
            u, v = u[some, some], v[some, some]
            length = np.ma.hypot(u / np.ptp(plane.x), v / np.ptp(plane.y)) * 30
            arrows = (plane.x[some], plane.y[some], u / length, v / length)
            ax.quiver(*arrows, color="0.55", angles="xy", scale_units="xy", scale=1, width=0.003, pivot="mid")
        else:
            ax.streamplot(plane.x, plane.y, u, v, color="0.55", linewidth=0.6, density=0.9, arrowsize=0.8)
        ax.plot([], [], color="0.55", lw=0.6, marker=">", ms=4, label="flow")
    for axis, colour in enumerate((SKY, ORANGE)):
        if rate[..., axis].count() and rate[..., axis].min() < 0 < rate[..., axis].max():
            zeros: Any = contour_generator(plane.x, plane.y, rate[..., axis]).lines(0)
            _join(ax, zeros, color=colour, ls="--", lw=1.3, label=f"d{plane.names[axis]}/dt = 0")


def levels(points: FixedPoints, ax: Axes) -> None:
    """Each fixed point by its loss and its sharpness."""
    try:
        places = [(float(p.sharpness), float(p.loss), p.kind) for p in points if p.eigenvalues]
    except TypeError:
        raise ValueError("These fixed points hold symbols; pass params= to fixed_points to draw them.") from None
    for sharpness, loss, kind in places:
        mark(ax, sharpness, loss, kind)
    finish(ax, points.headline, "sharpness (the Hessian's largest eigenvalue)", "loss")
