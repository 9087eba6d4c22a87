"""The data of a phase portrait: a line for one weight, a plane for two, and a slice for more."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dynamics.equilibria.boxes import Box, read_box
from dynamics.equilibria.points import FixedPoint, Kind
from dynamics.equilibria.routes import fixed_points
from dynamics.portraits.curves import Curve, fixed_curves, separatrices
from dynamics.results import Result, show
from dynamics.runs.flow import flow_path
from dynamics.runs.many import sweep
from dynamics.runs.programs import gradients_at, values_at
from dynamics.runs.single import Run, simulate
from dynamics.training import Training
from integrators.contract import label
from symbolic import Loss
from symbolic.formulas.names import by_name, name_of
from symbolic.formulas.numbers import Floats
from symbolic.loss import Params, weight_array

_LINE_POINTS, _PLANE_POINTS = 801, 121
_MAX_RUNS = 100


class Mark(NamedTuple):
    """A fixed point where it is drawn."""

    at: Floats
    kind: Kind


@dataclass(frozen=True, repr=False, eq=False)
class PhaseLine(Result):
    """`image` is where one step takes each `w`; None if the step has a memory or draws a batch."""

    title: str
    name: str
    w: Floats
    rate: Floats
    image: Floats | None
    marks: tuple[Mark, ...]
    runs: tuple[Run, ...]

    def __str__(self) -> str:
        return f"Phase line of {self.name} from {show(self.w[0])} to {show(self.w[-1])}: {self.title}"


@dataclass(frozen=True, repr=False, eq=False)
class PhasePlane(Result):
    """`loss[j, i]` and `rate[j, i]` are at `(x[i], y[j])`. In a slice, paths are projected onto the plane."""

    title: str
    names: tuple[str, str]
    x: Floats
    y: Floats
    loss: Floats
    rate: Floats
    marks: tuple[Mark, ...]
    curves: tuple[Curve, ...]
    separatrices: tuple[Floats, ...]
    steps: tuple[Floats, ...]
    flows: tuple[Floats, ...]
    slice_through: Floats | None

    def __str__(self) -> str:
        kind = "Phase portrait" if self.slice_through is None else f"Slice through {show(self.slice_through)}"
        return f"{kind} in {' and '.join(self.names)}: {self.title}"


def phase_portrait(
    training: Training,
    dt: Any = None,
    *,
    box: Any = None,
    starts: Any = None,
    steps: int = 40,
    plane: Sequence[Any] | None = None,
    through: Any = None,
    points: Sequence[FixedPoint] | None = None,
    seed: int = 0,
    params: Params = None,
) -> PhaseLine | PhasePlane:
    """The flow, its fixed points, and the method's steps from a few `starts`. Draw it with `plot`.

    With more than two weights, `plane` names two of them and the others are held at `through` (by default
    the lowest fixed point). `box` is the range shown. `points` spares the search if you already have them.
    """
    values = by_name(params, training.parameters, complete=True)
    loss = training.loss.subs({x: values[name_of(x)] for x in training.loss.parameters})
    training = Training(loss, training.method, training.batches)
    options: dict[str, Any] = {"seed": seed, "params": {x: values[name_of(x)] for x in training.parameters}}
    axes = plane_axes(loss, plane)
    limits = read_box(box, len(axes))
    if points is None:
        points = fixed_points(loss, box if loss.size <= 2 else None) if through is None or loss.size <= 2 else ()
    centre = np.zeros(loss.size)
    if loss.size > 2 and (through is not None or points):
        centre = weight_array(points[0] if through is None else through, loss.size, "the point to slice through")
    held = np.delete(np.arange(loss.size), axes)
    places = [(point, np.array(point.weights, dtype=float)) for point in points]
    places = [(point, w[axes]) for point, w in places if np.allclose(w[held], centre[held], atol=1e-9)]
    given = (
        None
        if starts is None
        else weight_array(np.reshape(starts, (-1, 1)) if loss.size == 1 else starts, loss.size, "the starts").reshape(
            -1, loss.size
        )
    )
    limits = limits or _frame(
        [w for _, w in places[:12]] or [centre[axes]], [] if given is None else list(given[:, axes])
    )
    begin = _corners(limits, centre, axes) if given is None else given
    if len(begin) > _MAX_RUNS:
        raise ValueError(
            f"A portrait draws up to {_MAX_RUNS} runs, not {len(begin):,}; give fewer starts, or use sweep."
        )
    if dt is None and not getattr(training.method, "adaptive", False):
        dt = getattr(training.method, "natural_dt", None) or gentle_step(loss, np.vstack([begin, centre]))
    runs = tuple(simulate(training, start, dt, steps=steps, **options) for start in begin)
    title = label(training.method) + (f", Δt = {show(dt)}" if dt is not None and not callable(dt) else "")
    marks = tuple(Mark(w, point.kind) for point, w in places if not (point.dimension and loss.size == 2))
    lines = [np.linspace(*limit, num=_LINE_POINTS if loss.size == 1 else _PLANE_POINTS) for limit in limits]
    grid = np.tile(centre, (len(lines[0]) ** len(axes), 1))
    grid[:, axes] = np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, len(axes))
    rate, names = -gradients_at(loss, grid, {})[:, axes], [str(loss.weights[axis]) for axis in axes]
    if loss.size == 1:
        is_map = not (runs[0].state or training.batches) and np.isscalar(dt)
        stepped = sweep(training, grid, dt, steps=1, **options) if is_map else None
        image = None if stepped is None else np.where(stepped.steps == 1, stepped.weights[:, 0], np.nan)
        return PhaseLine(title, names[0], lines[0], rate[:, 0], image, marks, runs)
    flat = loss.size == 2
    return PhasePlane(
        title,
        (names[0], names[1]),
        lines[0],
        lines[1],
        values_at(loss, grid, {}).reshape(_PLANE_POINTS, -1),
        rate.reshape(_PLANE_POINTS, -1, 2),
        marks,
        fixed_curves(training, points, lines, dt, options["params"]) if flat else (),
        separatrices(loss, points, limits) if flat else (),
        tuple(run.path[:, axes] for run in runs),
        tuple(flow_path(loss, run.path[0], run.times[-1]).path[:, axes] for run in runs if run.times[-1] > 0),
        None if flat else centre,
    )


def gentle_step(loss: Loss, weights: Floats) -> float:
    """A round Δt at which Euler's multipliers at these weights stay positive."""
    curvature = abs(np.nan_to_num(loss.eigenvalues_at(weights))).max()
    return round_step(0.8 / curvature if curvature > 1e-9 else 1.0)


def round_step(limit: float) -> float:
    """The largest of 1, 2 and 5 times a power of ten that is within the limit."""
    decade = 10.0 ** np.floor(np.log10(limit))
    return float(f"{max(digit for digit in (1, 2, 5) if digit * decade <= limit * (1 + 1e-9)) * decade:.1g}")


def plane_axes(loss: Loss, plane: Sequence[Any] | None) -> list[int]:
    if plane is None or loss.size == 1:
        return [0, 1][: loss.size]
    names = [name_of(w) for w in loss.weights]
    axes = [x if x in range(loss.size) else names.index(name_of(x)) if name_of(x) in names else -1 for x in plane]
    if len(set(axes)) != 2 or len(axes) != 2 or -1 in axes or (loss.size == 2 and axes != [0, 1]):
        raise ValueError(f"The plane {list(plane)} is not two weights in order; choose from {', '.join(names[:20])}.")
    return axes


def _frame(places: list[Floats], starts: list[Floats]) -> Box:
    """A square around the fixed points that also holds the starts."""
    low, high = np.min(places, axis=0), np.max(places, axis=0)
    middle, half = (low + high) / 2, max(0.7 * (high - low).max(), 0.6 * abs(np.array(places)).max(), 1.5)
    if len(middle) == 2 and abs(middle).max() <= half / 2:  # the origin is in view: centre it
        middle, half = 0 * middle, half + abs(middle).max()
    half = max([half, *(1.1 * abs(start - middle).max() for start in starts)])
    return tuple((centre - half, centre + half) for centre in middle.tolist())


def _corners(limits: Box, centre: Floats, axes: list[int]) -> Floats:
    parts = np.array([[0.2], [0.56]] if len(axes) == 1 else [[0.12, 0.72], [0.66, 0.9], [0.86, 0.22], [0.36, 0.1]])
    low, high = np.transpose(limits)
    starts = np.tile(centre, (len(parts), 1))
    starts[:, axes] = low + parts * (high - low)
    return starts
