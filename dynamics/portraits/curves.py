"""The curves in a plane of two weights: sets of fixed points, and the separatrices of saddles."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from contourpy import contour_generator

from dynamics.algebra.budget import Undecided
from dynamics.bounds.modes import mode_of
from dynamics.equilibria.boxes import Box, contains
from dynamics.equilibria.points import FixedPoint, Kind
from dynamics.runs.plans import make_plan
from dynamics.runs.runner import Runner
from dynamics.training import Training
from integrators import RK4, Field, Method, Step
from symbolic import Loss
from symbolic.formulas.names import symbols_by_name, values_for
from symbolic.formulas.numbers import Floats, floats
from symbolic.readings.ops import Value

_ARC_STEPS, _STEPS_A_VERTEX = 500, 5


class Curve(NamedTuple):
    """Points of a set of fixed points. `attracts` marks where the method does, if that is known."""

    points: Floats
    attracts: Any
    is_line: bool  # the points are in order along it


def fixed_curves(loss: Loss, points: Sequence[FixedPoint], lines: Sequence[Floats]) -> tuple[Curve, ...]:
    grid, sets = np.stack(np.meshgrid(*lines), axis=-1), [point for point in points if point.dimension]
    curves = [Curve(np.array(p.samples), None, False) for p in sets if not p.equations and p.samples]
    for zero in dict.fromkeys(point.equations[0] for point in sets if point.equations and point.dimension == 1):
        pieces: Any = contour_generator(lines[0], lines[1], Loss(zero, loss.weights).value(grid)).lines(0)
        curves += [Curve(piece, None, True) for piece in pieces]
    return tuple(curves)


def attracts(training: Training, points: Floats, dt: Any, params: Mapping[str, Any]) -> Any:
    """Where on a curve of fixed points the method is stable across it; None if that is not known."""
    hessians = training.loss.hessian_at(points, values_for(params, training.loss.parameters))
    across = np.trace(hessians, axis1=-2, axis2=-1)  # the other eigenvalue is zero
    values = {name: floats(value, name) for name, value in values_for(params, training.hyperparameters).items()}
    if np.isscalar(dt) and training.batches is None:
        with suppress(Undecided):
            modes = [mode_of(training.method, sign, symbols_by_name(training.hyperparameters)) for sign in (1, -1)]
            if not modes[0].linear.decays:
                rising, falling = (mode.radius(dt, abs(across), values) < 1 - 1e-12 for mode in modes)
                return (rising & (across > 0)) | (falling & (across < 0))
    return None


class _Uphill(Method):
    """Against the flow, by arc length."""

    def step(self, field: Field, w: Value, state: Any, dt: Value) -> Step:
        def direction(z: Value) -> Value:
            rate = field.rate(z)
            return -rate / field.ops.maximum(field.ops.sqrt(field.ops.dot(rate, rate)), 1e-300)

        uphill: Any = SimpleNamespace(ops=field.ops, rate=direction)
        return RK4().step(uphill, w, state, dt)


def climb(loss: Loss, starts: Floats, stride: float, limits: Box, params: Mapping[str, Any]) -> Floats:
    """The path uphill from each start, until it leaves the limits. Its shape is (vertices, starts, weights)."""
    training = Training(loss, _Uphill())
    plan = make_plan(training, starts, stride, _ARC_STEPS, None, None, 0, params)
    flight, path = Runner(training, plan).launch(range(len(starts)), lambda part: None), [starts]
    for step in range(_STEPS_A_VERTEX, _ARC_STEPS + 1, _STEPS_A_VERTEX):
        flight.advance(step, contains(limits, path[-1]))
        path.append(flight.end.progress.w.copy())
    return np.array(path)


def separatrices(
    loss: Loss, points: Sequence[FixedPoint], limits: Box, params: Mapping[str, Any]
) -> tuple[Floats, ...]:
    """The curves that flow into each saddle, and so part the basins."""
    saddles = [p for p in points if p.kind is Kind.SADDLE and p.eigenvalues and all(p.eigenvalues)]
    if not saddles:
        return ()
    centres = np.array([saddle.weights for saddle in saddles], dtype=float)
    stride = 1.5 * np.ptp(limits, axis=1).max() / _ARC_STEPS
    nudges = stride * np.linalg.eigh(loss.hessian_at(centres, params))[1][..., -1]
    paths = climb(loss, np.vstack([centres + nudges, centres - nudges]), stride, limits, params)
    return tuple(np.swapaxes([np.vstack([centres, centres]), *paths], 0, 1))
