"""What the figures share. The colours are Okabe and Ito's, which colour-blind readers can tell apart."""

import itertools
from collections.abc import Iterator
from typing import Any

from matplotlib.axes import Axes

from dynamics.equilibria.points import Kind
from dynamics.runs.outcomes import Outcome

BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
    "#777777",
)

MARKERS: dict[Kind, dict[str, Any]] = {
    Kind.MINIMUM: {"marker": "o", "mfc": "black"},
    Kind.SADDLE: {"marker": "X", "mfc": "white"},
    Kind.MAXIMUM: {"marker": "o", "mfc": "white"},
    Kind.DEGENERATE: {"marker": "D", "mfc": GREY},
    Kind.CONDITIONAL: {"marker": "s", "mfc": GREY},
}
OUTCOME_COLOURS = dict(zip(Outcome, (BLUE, PURPLE, GREY, RED, ORANGE), strict=True))


def line_styles() -> Iterator[dict[str, Any]]:
    dashes = itertools.cycle(("-", "--", "-.", ":"))
    return (
        {"color": colour, "ls": next(dashes)}
        for colour in itertools.cycle((BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY))
    )


def mark(ax: Axes, x: Any, y: Any, kind: Kind) -> None:
    ax.plot(x, y, ls="none", ms=9, mec="black", zorder=6, label=kind.value, **MARKERS[kind])


def finish(ax: Axes, title: str, xlabel: str, ylabel: str) -> None:
    """Labels and a legend, with each entry once. Users' names are drawn as they are, never as markup."""
    ax.set_title(title, parse_math=False, fontsize=11)
    ax.set_xlabel(xlabel, parse_math=False)
    ax.set_ylabel(ylabel, parse_math=False)
    handles, labels = ax.get_legend_handles_labels()
    if entries := dict(zip(labels, handles, strict=True)):
        legend = ax.legend(
            entries.values(),
            entries,
            loc="upper left",
            bbox_to_anchor=(1.02, 1),
            borderaxespad=0,
            frameon=False,
            fontsize=9,
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
