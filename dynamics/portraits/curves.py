"""The curves in a plane of two weights: sets of fixed points, and the separatrices of saddles."""

from collections.abc import Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from contourpy import contour_generator

from dynamics.algebra.budget import Undecided
from dynamics.bounds.modes import mode_of
from dynamics.equilibria.boxes import Box
from dynamics.equilibria.points import FixedPoint, Kind
from dynamics.training import Training
from integrators import RK4
from symbolic import Loss
from symbolic.formulas.names import name_of
from symbolic.formulas.numbers import Floats, exact
from symbolic.readings.arrays import ArrayOps

_ARC_STEPS = 500


class Curve(NamedTuple):
    """Points of a set of fixed points. `attracts` marks where the method does, if that is known."""

    points: Floats
    attracts: Any
    is_line: bool  # the points are in order along it


def fixed_curves(
    training: Training, points: Sequence[FixedPoint], lines: Sequence[Floats], dt: Any, params: Any
) -> tuple[Curve, ...]:
    loss, grid = training.loss, np.stack(np.meshgrid(*lines), axis=-1)
    sets = [point for point in points if point.dimension == 1]
    pieces: list[tuple[Any, bool]] = [(np.array(p.samples), False) for p in sets if not p.equations and p.samples]
    for zero in dict.fromkeys(point.equations[0] for point in sets if point.equations):
        pieces += [
            (line, True)
            for line in contour_generator(lines[0], lines[1], Loss(zero, loss.weights).value(grid)).lines(0)
        ]
    return tuple(Curve(piece, _attracts(training, piece, dt, params), is_line) for piece, is_line in pieces)


def _attracts(training: Training, points: Floats, dt: Any, params: Any) -> Any:
    across = np.trace(training.loss.hessian_at(points), axis1=-2, axis2=-1)  # the other eigenvalue is zero
    values = {name_of(key): exact(value) for key, value in params.items()}
    if np.isscalar(dt) and training.batches is None:
        with suppress(Undecided):
            rising, falling = (mode_of(training.method, sign, values).radius(dt, abs(across)) for sign in (1, -1))
            return np.where(across > 0, rising, falling) < 1
    return None


def separatrices(loss: Loss, points: Sequence[FixedPoint], limits: Box) -> tuple[Floats, ...]:
    """The curves that flow into each saddle, and so part the basins. They are traced uphill, by arc length."""
    saddles = [p for p in points if p.kind is Kind.SADDLE and p.eigenvalues and all(p.eigenvalues)]
    if not saddles:
        return ()
    centres = np.array([saddle.weights for saddle in saddles], dtype=float)
    low, high = np.transpose(limits)
    stride = 1.5 * (high - low).max() / _ARC_STEPS
    nudges = stride * np.linalg.eigh(loss.hessian_at(centres))[1][..., -1]

    def uphill(w: Floats) -> Floats:
        gradient = np.nan_to_num(loss.gradient(w), posinf=0, neginf=0)
        return gradient / np.maximum(np.hypot(*gradient.T), 1e-300)[:, None]  # type: ignore[no-any-return]

    field: Any = SimpleNamespace(ops=ArrayOps(), rate=uphill)
    path = [np.vstack([centres, centres]), np.vstack([centres + nudges, centres - nudges])]
    for _ in range(_ARC_STEPS):
        inside = ((low <= path[-1]) & (path[-1] <= high)).all(axis=1, keepdims=True)
        path.append(np.where(inside, RK4().step(field, path[-1], (), stride).w, path[-1]))
    return tuple(np.swapaxes(path, 0, 1))
