"""The data of a phase portrait: a line for one weight, a plane for two, and a slice for more."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dynamics.equilibria.boxes import Box, read_box
from dynamics.equilibria.points import FixedPoint, Kind
from dynamics.equilibria.routes import fixed_points
from dynamics.portraits.curves import Curve, attracts, fixed_curves, separatrices
from dynamics.results import Result, show
from dynamics.runs.flow import flow_path
from dynamics.runs.many import sweep
from dynamics.runs.programs import gradients_at, values_at
from dynamics.runs.single import Run, simulate
from dynamics.training import Training
from integrators.contract import label
from symbolic import Loss
from symbolic.formulas.names import by_name, name_of, values_for
from symbolic.formulas.numbers import Floats
from symbolic.kernels.programs import flatten
from symbolic.loss import Params, weight_array

_LINE_POINTS, _PLANE_POINTS = 801, 121
_MAX_RUNS = 100
_CORNERS = {1: [[0.2], [0.56]], 2: [[0.12, 0.72], [0.66, 0.9], [0.86, 0.22], [0.36, 0.1]]}  # the default starts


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


Portrait = PhaseLine | PhasePlane


@dataclass(frozen=True, eq=False)
class View:
    """The weights numbered `axes` range over `limits`, and the others are held at `centre`."""

    axes: list[int]
    limits: Box
    centre: Floats

    def lift(self, places: Any) -> Floats:
        """All the weights, for each row of those that are shown."""
        weights = np.tile(self.centre, (len(places), 1))
        weights[:, self.axes] = places
        return weights

    def spread(self, parts: Any) -> Floats:
        """As `lift`, from fractions of the limits."""
        low, high = np.transpose(self.limits)
        return self.lift(low + np.asarray(parts) * (high - low))

    def holds(self, weights: Any) -> Any:
        """Whether a point, or each row, lies in the line or plane."""
        return np.delete(np.isclose(weights, self.centre, atol=1e-9), self.axes, axis=-1).all(axis=-1)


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
) -> Portrait:
    """The flow, its fixed points, and the method's steps from a few `starts`. Draw it with `plot`.

    With more than two weights, `plane` names two of them and the others are held at `through` (by default
    the lowest fixed point). `box` is the range shown. `points` spares the search if you already have them.
    """
    values = by_name(params, training.parameters, complete=True)
    loss = training.loss.subs(values_for(values, training.loss.parameters))
    training, values = Training(loss, training.method, training.batches), values_for(values, training.hyperparameters)
    view, points, begin = framed(loss, box, starts, plane, through, points)
    if dt is None and not getattr(training.method, "adaptive", False):
        dt = getattr(training.method, "natural_dt", None) or gentle_step(loss, np.vstack([begin, view.centre]))
    runs = tuple(simulate(training, start, dt, steps=steps, seed=seed, params=values) for start in begin)
    flows = (flow_path(loss, run.path[0], run.times[-1]) for run in runs if run.times[-1] > 0)
    return with_runs(flow_portrait(loss, view, points, flows, {}), training, view, runs, dt, values)


def framed(
    loss: Loss, box: Any, starts: Any, plane: Sequence[Any] | None, through: Any, points: Sequence[FixedPoint] | None
) -> tuple[View, Sequence[FixedPoint], Floats]:
    """The view, the fixed points and the starts, from the arguments of `phase_portrait`."""
    axes = plane_axes(loss, plane)
    limits, given = read_box(box, len(axes)), np.empty((0, loss.size))
    if starts is not None:
        rows = np.reshape(starts, (-1, 1)) if loss.size == 1 else starts
        given = weight_array(rows, loss.size, "the starts").reshape(-1, loss.size)
    if len(given) > _MAX_RUNS:
        raise ValueError(
            f"A portrait draws up to {_MAX_RUNS} runs, not {len(given):,}; give fewer starts, or use sweep."
        )
    if points is None:
        points = fixed_points(loss, box if loss.size <= 2 else None) if through is None or loss.size <= 2 else ()
    centre = np.zeros(loss.size)
    if loss.size > 2 and (through is not None or points):
        centre = weight_array(points[0] if through is None else through, loss.size, "the point to slice through")
    view = View(axes, (), centre)
    places = [w[axes] for _, w in _held(view, points)]
    view = replace(view, limits=limits or _frame(places[:12] or [centre[axes]], list(given[:, axes])))
    if starts is None:
        corners = view.spread(_CORNERS[len(axes)])
        defined = ~np.isnan(loss.value(corners))
        given = corners[defined] if defined.any() else corners
    return view, points, given


def flow_portrait(
    loss: Loss,
    view: View,
    points: Sequence[FixedPoint],
    flows: Iterable[Run],
    params: Mapping[str, Any],
    density: int = _PLANE_POINTS,
) -> Portrait:
    """What depends on neither the method nor Δt. New values of `params` compile nothing."""
    axes, flat = view.axes, loss.size == 2
    marks = tuple(Mark(w[axes], point.kind) for point, w in _held(view, points) if not (point.dimension and flat))
    lines = [np.linspace(*limit, num=_LINE_POINTS if loss.size == 1 else density) for limit in view.limits]
    grid = view.lift(np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, len(axes)))
    values, names = values_at(loss, grid, params), [str(loss.weights[axis]) for axis in axes]
    # The gradient can be finite where the loss is undefined, as for log(w).
    rate = np.where(np.isnan(values)[:, None], np.nan, -gradients_at(loss, grid, params)[:, axes])
    if loss.size == 1:
        return PhaseLine("", names[0], lines[0], rate[:, 0], None, marks, ())
    return PhasePlane(
        "",
        (names[0], names[1]),
        lines[0],
        lines[1],
        values.reshape(density, -1),
        rate.reshape(density, -1, 2),
        marks,
        fixed_curves(loss, points, lines) if flat else (),
        separatrices(loss, points, view.limits, params) if flat else (),
        (),
        tuple(flow.path[:, axes] for flow in flows),
        None if flat else view.centre,
    )


def with_runs(
    portrait: Portrait, training: Training, view: View, runs: Sequence[Run], dt: Any, params: Mapping[str, Any]
) -> Portrait:
    """A `flow_portrait` with what the method does at this Δt."""
    title = label(training.method) + (f", Δt = {show(dt)}" if dt is not None and not callable(dt) else "")
    if isinstance(portrait, PhasePlane):
        curves = tuple(c._replace(attracts=attracts(training, c.points, dt, params)) for c in portrait.curves)
        return replace(portrait, title=title, curves=curves, steps=tuple(run.path[:, view.axes] for run in runs))
    image = None
    if np.isscalar(dt) and not (training.batches or flatten(runs[0].state).size):
        stepped = sweep(training, portrait.w[:, None], dt, steps=1, params=params)
        image = np.where((stepped.steps == 1) & ~np.isnan(portrait.rate), stepped.weights[:, 0], np.nan)
    return replace(portrait, title=title, image=image, runs=tuple(runs))


def _held(view: View, points: Sequence[FixedPoint]) -> list[tuple[FixedPoint, Floats]]:
    return [(point, w) for point in points if view.holds(w := np.array(point.weights, dtype=float))]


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
