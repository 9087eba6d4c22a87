"""Basins of attraction on a plane of starts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Unpack

import numpy as np

from dynamics.equilibria.boxes import read_box
from dynamics.maps.geometry import box_dimension, confidence_interval, entropies
from dynamics.orbits.classification import Classification, classify
from dynamics.portraits.phase import plane_axes
from dynamics.results import Result, Settings, show, table
from dynamics.runs.outcomes import Outcome
from dynamics.runs.placement import Placement
from dynamics.runs.plans import require_memory
from dynamics.training import Training
from symbolic.formulas.numbers import Floats, whole
from symbolic.loss import Params, weight_array

_MAX_SEPARATE = 24  # more ends than this of one sort and loss are taken for one set of them
_MAX_LEVELS = 24


class Attractor(NamedTuple):
    name: str
    share: float
    interval: tuple[float, float]  # 95%, treating the grid as a sample of the plane
    weights: Floats  # where one of its runs ended


@dataclass(frozen=True, repr=False, eq=False)
class Basins(Result):
    """`labels[j, i]` indexes the `attractors`, largest first, for the start `(x[i], y[j])`."""

    names: tuple[str, ...]
    x: Floats
    y: Floats
    labels: Any
    attractors: tuple[Attractor, ...]
    entropy: float
    boundary_entropy: float  # above ln 2, the boundary is fractal
    box_dimension: float | None
    settings: Settings

    def __str__(self) -> str:
        rows = [(a.name, f"{a.share:.2%}", f"{a.interval[0]:.2%} to {a.interval[1]:.2%}") for a in self.attractors]
        rough = "" if self.box_dimension is None else f"; the boundary's box dimension is {self.box_dimension:.2f}"
        return f"{table(('attractor', 'share', '95% interval'), rows)}\nThe basin entropy is {self.entropy:.3g}{rough}."


def basins(
    training: Training,
    box: Any,
    dt: float,
    *,
    steps: int = 2_000,
    resolution: int = 257,
    plane: Sequence[Any] | None = None,
    through: Any = None,
    seed: int = 0,
    params: Params = None,
    **placement: Unpack[Placement],
) -> Basins:
    """Classify the runs from a grid over `box` in two weights. With more, `through` holds the others."""
    loss, limits = training.loss, read_box(box, 2)
    if loss.size < 2 or limits is None or (loss.size > 2 and through is None):
        raise ValueError("Basins need a box in two weights; give one, and for more weights a point to go through.")
    axes, count = plane_axes(loss, plane), whole(resolution, "The resolution", least=2)
    require_memory(count**2 * (4 * loss.size + 8), "lower the resolution")
    x, y = (np.linspace(low, high, count) for low, high in limits)
    starts = np.tile(np.zeros(2) if through is None else weight_array(through, loss.size, "through"), (count**2, 1))
    starts[:, axes] = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    runs = classify(training, starts, dt, steps=steps, seed=seed, params=params, **placement)
    labels, attractors = np.empty(count**2, dtype=np.int32), []
    for label, (name, members) in enumerate(sorted(_attractors(runs), key=lambda group: -len(group[1]))):
        labels[members] = label
        attractors.append(
            Attractor(
                name, len(members) / count**2, confidence_interval(len(members), count**2), runs.weights[members[0]]
            )
        )
    grid, names = labels.reshape(count, count), tuple(str(loss.weights[axis]) for axis in axes)
    settings = training.settings(dt=dt, steps=steps, seed=seed, through=starts[0].tolist())
    return Basins(names, x, y, grid, tuple(attractors), *entropies(grid), box_dimension(grid), settings)


def _attractors(runs: Classification) -> Iterator[tuple[str, Any]]:
    words = runs.labels
    for word in dict.fromkeys(words.tolist()):
        members = np.flatnonzero(words == word)
        outcome, name = runs.outcome[members[0]], word.removeprefix("converged to a ")
        if outcome in (Outcome.CONVERGED, Outcome.SPURIOUS):
            levels = _clusters(
                members,
                lambda first, rest: np.isclose(runs.loss[rest], runs.loss[first], rtol=1e-6, atol=1e-8),
                _MAX_LEVELS,
            )
            for level in levels or [members]:
                points = (
                    _clusters(level, lambda first, rest: _same_range(runs, first, rest), _MAX_SEPARATE)
                    if levels
                    else None
                )
                at = f"at loss {show(round(runs.loss[level[0]], 9), digits=3)}" if levels else "at many losses"
                yield from ((f"{name} {show(np.round(runs.weights[p[0]], 5), digits=3)}", p) for p in points or ())
                yield from [(f"{name}, a set {at}", level)] * (not points)
        elif outcome in (Outcome.PERIODIC, Outcome.CHAOTIC):
            alike = _same_range if outcome is Outcome.PERIODIC else _overlapping
            groups = _clusters(members, lambda first, rest, alike=alike: alike(runs, first, rest), _MAX_SEPARATE)
            middles = [np.round((runs.low[group[0]] + runs.high[group[0]]) / 2, 2) for group in groups or ()]
            yield from zip((f"{name} around {show(middle, digits=2)}" for middle in middles), groups or (), strict=True)
            yield from [(f"{name}, many orbits", members)] * (not groups)
        else:
            yield name, members


def _same_range(runs: Classification, first: int, rest: Any) -> Any:
    gaps = np.maximum(abs(runs.low[rest] - runs.low[first]), abs(runs.high[rest] - runs.high[first]))
    return gaps.max(axis=1) <= 1e-4 * max(1, abs(runs.high[first]).max())


def _overlapping(runs: Classification, first: int, rest: Any) -> Any:
    return ((runs.low[rest] <= runs.high[first] + 1e-4) & (runs.high[rest] >= runs.low[first] - 1e-4)).all(axis=1)


def _clusters(members: Any, alike: Any, most: int) -> list[Any] | None:
    """None if there are more than `most`."""
    groups: list[Any] = []
    while members.size and len(groups) < most:
        same = alike(members[0], members)
        groups.append(members[same])
        members = members[~same]
    return None if members.size else groups
