"""The figure of what a network has learned."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

from dynamics.figures.style import BLUE, ORANGE, finish
from dynamics.portraits.decision import DecisionBoundary
from dynamics.results import show

_MAX_NAMED_ROWS = 8
_CARD = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1}  # a line may run behind a label


def boundary(result: DecisionBoundary, ax: Axes) -> None:
    x, y, output = result.x, result.y, np.nan_to_num(result.output)
    extent = (x[0], x[-1], y[0], y[-1])
    norm = CenteredNorm(result.threshold, 2 * max(abs(output - result.threshold).max(), 1e-6))
    ax.imshow(output, origin="lower", extent=extent, aspect="auto", cmap="PuOr_r", norm=norm)
    for colour, words in (("#fdc57f", "above"), ("#bfbbda", "below")):
        ax.fill([], [], color=colour, label=f"output {words} {result.threshold:g}")
    if output.min() < result.threshold - 1e-9 and output.max() > result.threshold + 1e-9:
        ax.contour(x, y, output, levels=[result.threshold], colors="black", linewidths=2, linestyles="solid")
        is_line = result.layer > 1 and not len(result.lines)
        ax.plot([], [], color="black", lw=2, label="output unit's line" if is_line else "decision boundary")
    for a, b, c in result.lines:
        if a or b:
            foot = -c * np.array([a, b]) / (a * a + b * b)
            ax.axline(tuple(foot), (foot[0] - b, foot[1] + a), color=BLUE, ls="--", lw=1.2, label="hidden unit's line")
    high, size = result.targets > result.threshold, 10 if len(result.targets) < 20 else 4
    for rows, marker, face, words in ((high, "o", ORANGE, "above"), (~high, "s", "white", "below")):
        if rows.any():
            ax.plot(*result.inputs[rows].T, marker, mfc=face, mec="black", ms=size, label=f"target {words}")
    if result.layer > 1 and len(result.rows) <= _MAX_NAMED_ROWS:
        _name_rows(result, ax)
    ax.set(xlim=extent[:2], ylim=extent[2:])
    ax.set_box_aspect(1)
    title = "What the network has learned" if result.layer == 1 else f"The rows as layer {result.layer} sees them"
    finish(ax, title, *result.names)


def _name_rows(result: DecisionBoundary, ax: Axes) -> None:
    """Each by its inputs. Rows that land close together share one label, since that is how a hidden layer works."""
    scaled = result.inputs / [np.ptp(result.x), np.ptp(result.y)]
    leaders = (abs(scaled[:, None] - scaled).max(axis=-1) < 0.08).argmax(axis=1)
    for leader in np.unique(leaders):
        names = "\n".join(show(row, digits=3) for row in result.rows[leaders == leader])
        x, y = result.inputs[leader]
        ax.annotate(names, (x, y), (0, 9), textcoords="offset points", ha="center", fontsize=9, bbox=_CARD)
