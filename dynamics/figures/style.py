"""What the figures share. The colours are Okabe and Ito's, which colour-blind readers can tell apart."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from matplotlib.artist import Artist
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
OUTCOME_COLOURS = dict(zip(Outcome, (BLUE, PURPLE, GREY, RED, "black", GREEN, ORANGE, SKY), strict=True))


def line_styles() -> Iterator[dict[str, Any]]:
    dashes = itertools.cycle(("-", "--", "-.", ":"))
    return (
        {"color": colour, "ls": next(dashes)}
        for colour in itertools.cycle((BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY))
    )


def categories(names: Sequence[str]) -> dict[str, str]:
    """A colour for each name. Runs that end nowhere get greys."""
    greys = {"undecided": "0.6", "diverged": "0.85", "failed": "0.2"}
    colours = itertools.cycle(
        (BLUE, ORANGE, GREEN, PURPLE, SKY, RED, "#F0E442", "#332288", "#99DDC8", "#882255", "#F5CF87")
    )
    return {name: greys.get(name) or next(colours) for name in names}


def panel_below(ax: Axes, xlabel: str, ylabel: str) -> Axes:
    """A low panel that shares the horizontal axis, and takes over its label."""
    panel = ax.inset_axes((0, -0.42, 1, 0.36), sharex=ax)
    ax.tick_params(labelbottom=False)
    panel.set_xlabel(xlabel, parse_math=False)
    panel.set_ylabel(ylabel, parse_math=False)
    return panel


def below(ax: Axes) -> Axes:
    """The panel that `panel_below` gave these axes."""
    return next(child for child in reversed(ax.get_children()) if isinstance(child, Axes))


def mark(ax: Axes, x: Any, y: Any, kind: Kind) -> None:
    ax.plot(x, y, ls="none", ms=9, mec="black", zorder=6, label=kind.value, **MARKERS[kind])


def finish(ax: Axes, title: str, xlabel: str, ylabel: str) -> None:
    """Labels and a legend, with each entry once. Users' names are drawn as they are, never as markup."""
    ax.set_title(title, parse_math=False, fontsize=11)
    ax.set_xlabel(xlabel, parse_math=False)
    ax.set_ylabel(ylabel, parse_math=False)
    legend(ax, entries(ax))


def entries(ax: Axes) -> dict[str, Artist]:
    handles, labels = ax.get_legend_handles_labels()
    return dict(zip(labels, handles, strict=True))


def legend(ax: Axes, shown: Mapping[str, Artist]) -> None:
    if shown:
        box = ax.legend(
            shown.values(),
            shown,
            loc="upper left",
            bbox_to_anchor=(1.02, 1),
            borderaxespad=0,
            frameon=False,
            fontsize=9,
        )
        for text in box.get_texts():
            text.set_parse_math(False)
