"""Figures of the flow and of what it ends on."""

import numpy as np
from matplotlib.axes import Axes

from dynamics.equilibria.points import FixedPoints
from dynamics.figures.style import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, SKY, finish, mark, panel_below
from dynamics.portraits.phase import PhaseLine, PhasePlane


def phase_line(line: PhaseLine, ax: Axes) -> None:
    """The cobweb of the steps, and beneath it the flow's rate with its direction."""
    limits = (line.w[0], line.w[-1])
    ax.plot(limits, limits, color=GREY, lw=1, label="no change")
    if line.image is not None:
        ax.plot(line.w, line.image, color=BLUE, lw=2, label="one step")
    for run in line.runs:
        corners = np.repeat(np.clip(run.path[:, 0], -1e12, 1e12), 2)
        ax.plot(corners[:-1], corners[1:], color=RED, lw=1, label="runs")
        ax.plot(corners[0], corners[0], "s", color=RED, ms=5, label="start")
    below = panel_below(ax, line.name, f"d{line.name}/dt")
    ax.set(xlim=limits, ylim=limits)
    below.axhline(0, color="black", lw=1)
    below.plot(line.w, line.rate, color=GREEN)
    reach = (
        np.nan_to_num(np.quantile(abs(line.rate[np.isfinite(line.rate)]), 0.75) if np.isfinite(line.rate).any() else 1)
        or 1
    )
    below.set_ylim(-1.5 * reach, 1.5 * reach)
    for w, rate in zip(line.w[25::50], line.rate[25::50], strict=True):
        if abs(rate) > 0:
            below.plot(w, 0, marker=">" if rate > 0 else "<", color=GREEN, ms=6)
    for (w,), kind in line.marks:
        mark(ax, w, w, kind)
        mark(below, w, 0, kind)
    finish(ax, line.title, "", f"next {line.name}")


def phase_plane(plane: PhasePlane, ax: Axes) -> None:
    loss, rate = np.ma.masked_invalid(plane.loss), np.ma.masked_invalid(plane.rate)
    levels = np.unique(np.quantile(loss.compressed(), np.linspace(0, 1, 15) ** 1.5)) if loss.count() else ()
    if len(levels) > 1:
        shades = [str(0.99 - 0.2 * index / len(levels)) for index in range(len(levels))]
        ax.contourf(plane.x, plane.y, loss, levels=levels, colors=shades)
        ax.contour(plane.x, plane.y, loss, levels=levels, colors="0.75", linewidths=0.4, linestyles="solid")
        ax.fill([], [], color="0.88", label="loss (lighter is lower)")
        direction = rate / np.ma.maximum(np.ma.abs(rate).max(axis=-1, keepdims=True), 1e-300)
        ax.streamplot(
            plane.x,
            plane.y,
            direction[..., 0],
            direction[..., 1],
            color="0.55",
            linewidth=0.6,
            density=0.9,
            arrowsize=0.8,
        )
        ax.plot([], [], color="0.55", lw=0.6, marker=">", ms=4, label="flow")
    for axis, colour in enumerate((SKY, ORANGE)):
        if rate.count() and rate[..., axis].min() < 0 < rate[..., axis].max():
            ax.contour(
                plane.x,
                plane.y,
                rate[..., axis],
                levels=[0],
                colors=colour,
                linewidths=1.3,
                linestyles="dashed",
            )
            ax.plot([], [], color=colour, ls="--", lw=1.3, label=f"d{plane.names[axis]}/dt = 0")
    for curve in plane.separatrices:
        ax.plot(*curve.T, color=PURPLE, lw=1.6, label="separatrix")
    for points, attracts, is_line in plane.curves:
        form = "-" if is_line else "."
        ax.plot(*points.T, form, color="black", lw=1.3, ms=2, label="fixed points")
        if attracts is not None and attracts.any():
            ax.plot(
                *np.where(attracts[:, None], points, np.nan).T,
                form,
                color=GREEN,
                lw=4.5,
                zorder=1.9,
                label="stable at this Δt",
            )
    for path in plane.flows:
        ax.plot(*np.clip(path, -1e9, 1e9).T, color=BLUE, lw=1.8, label="true flow")
    for path in plane.steps:
        ax.plot(*np.clip(path, -1e9, 1e9).T, "o-", color=RED, lw=0.8, ms=3, label="steps")
        ax.plot(*path[0], "s", color=RED, ms=6, label="start")
    for (x, y), kind in plane.marks:
        mark(ax, x, y, kind)
    ax.set(xlim=(plane.x[0], plane.x[-1]), ylim=(plane.y[0], plane.y[-1]))
    ax.set_box_aspect(1)
    sliced = "" if plane.slice_through is None else "\nA slice: the other weights are held, and paths are projected"
    finish(ax, plane.title + sliced, *plane.names)


def levels(points: FixedPoints, ax: Axes) -> None:
    """Each fixed point by its loss and its sharpness."""
    try:
        places = [(float(p.sharpness), float(p.loss), p.kind) for p in points if p.eigenvalues]
    except TypeError:
        raise ValueError("These fixed points hold symbols; pass params= to fixed_points to draw them.") from None
    for sharpness, loss, kind in places:
        mark(ax, sharpness, loss, kind)
    finish(ax, points.headline, "sharpness (the Hessian's largest eigenvalue)", "loss")
