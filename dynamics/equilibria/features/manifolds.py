"""A set of fixed points: its directions, how its sharpness varies, and its flattest point."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from dynamics.algebra.budget import Undecided, within
from dynamics.bounds.full_batch import FullBatch
from dynamics.bounds.record import step_size
from dynamics.equilibria.local.describe import describe
from dynamics.equilibria.local.kinds import directions, settle
from dynamics.equilibria.points import FixedPoint, Kind
from dynamics.results import Evidence, Result, paragraph, show
from integrators import Method
from symbolic import Loss
from symbolic.formulas.numbers import Floats

SHARPNESS = sympy.Symbol("sharpness", positive=True)

_ROUNDS = 60
_STRIDE = 0.5
_NUDGE = 1e-6


@dataclass(frozen=True, repr=False, eq=False)
class Manifold(Result):
    """`tangent` and `transverse` hold orthonormal rows, at `point`. The flattest point is a local search's."""

    point: FixedPoint
    tangent: Floats
    transverse: Floats
    sharpness: sympy.Expr | None  # anywhere on the set, if there is a formula
    least_sharpness: float
    greatest_seen: float
    flattest: Floats
    attained: bool | None  # if false, `least_sharpness` is only approached as the weights grow; None if time ran out
    evidence: Evidence = Evidence.NUMERICAL

    @property
    def dimension(self) -> int:
        return len(self.tangent)

    def stable_part(self, method: Method, dt: Any) -> sympy.Basic:
        """Where on a set of minima the method is stable: in the weights, or else in the symbol `sharpness`."""
        try:
            cases = FullBatch.of(method, [SHARPNESS], {}).stable_steps()
        except Undecided as why:
            raise ValueError(f"No stable part can be derived because {why}; choose another method.") from None
        if self.point.kind is not Kind.MINIMUM or len(cases) != 1:
            raise ValueError("A stable part is derived on a set of minima, for a method with numbers; give those.")
        limit = cases[0].spans[0][1]
        ceiling = limit if limit == sympy.oo else sympy.solve(limit - step_size(dt), SHARPNESS)[0]
        return (SHARPNESS if self.sharpness is None else self.sharpness) < ceiling

    def __str__(self) -> str:
        words = (
            f"The {self.point.title} at loss {show(self.point.loss)} has {self.dimension} direction(s) along which "
            f"training can drift freely, and {len(self.transverse)} across it, which set the bound. "
        )
        if np.isclose(self.least_sharpness, self.greatest_seen, rtol=1e-9):
            return paragraph(words + f"Its sharpness is {show(self.least_sharpness)} wherever it was measured.")
        if self.sharpness is not None:
            words += f"Its sharpness is {show(self.sharpness)}. "
        else:
            words += f"Its sharpness varies, up to {show(self.greatest_seen)} among the points found. "
        where = {
            True: f"at {show(np.round(self.flattest, 6), digits=4)}",
            False: "approached only as the weights grow",
            None: "where the search ran out of time",
        }[self.attained]
        return paragraph(words + f"The least found is {show(self.least_sharpness)}, {where}.")


def manifold(loss: Loss, point: Any, *, seconds: float = 5.0) -> Manifold:
    """Explore the set through a point from `fixed_points`, or through these weights."""
    if not isinstance(point, FixedPoint):
        point = describe(loss, getattr(point, "weights", point))
    elif point.origin and point.origin[0] is loss:
        loss = loss.subs(point.origin[1])
    if not point.dimension or loss.parameters:
        raise ValueError(
            "This needs a set of fixed points, with numbers for its parameters; take one from fixed_points."
        )
    w, dimension = np.array(point.weights, dtype=float), point.dimension
    tangent, transverse = directions(loss, w, dimension)
    around = settle(loss, w + 0.3 * np.vstack([tangent, -tangent]), transverse)[0]
    known = np.vstack([w, around[_is_on_set(loss, around, w)], *point.samples])
    sharpness = _spectra(loss, known)[:, -1]
    trail = [w]  # it grows as the search goes, so what is found by the deadline is kept
    attained = None
    with suppress(Undecided):
        if point.kind is Kind.MINIMUM and len(transverse):
            within(seconds, lambda: _descend(loss, trail, dimension))
        attained = _is_attained(loss, trail, dimension)
    least = float(_spectra(loss, trail[-1])[-1])
    formula = sympy.Max(*point.eigenvalues_along).doit() if point.eigenvalues_along else None
    return Manifold(point, tangent, transverse, formula, least, float(sharpness.max()), trail[-1], attained)


def _spectra(loss: Loss, weights: Floats) -> Floats:
    return np.nan_to_num(loss.eigenvalues_at(weights))


def _is_on_set(loss: Loss, points: Floats, known: Floats) -> Any:
    scale = abs(_spectra(loss, known)).max() + 1e-300
    same_loss = abs(loss.value(points) - loss.value(known)) <= 1e-12 * (scale + abs(loss.value(known)))
    return same_loss & (abs(loss.gradient(points)).max(axis=-1) <= 1e-9 * scale)


def _descend(loss: Loss, trail: list[Floats], dimension: int) -> None:
    """Lower the sharpness along the set, in strides short enough for one chart to hold."""
    stride = _STRIDE
    for _ in range(_ROUNDS):
        w, before = trail[-1], _spectra(loss, trail[-1])[-1]
        across = directions(loss, w, dimension)[1]
        new = settle(loss, _flattest_nearby(loss, w, across, stride * np.maximum(1, abs(w) / 4))[None], across)[0][0]
        if not (_is_on_set(loss, new, w) and (after := _spectra(loss, new)[-1]) <= before * (1 + 1e-12)):
            stride /= 4
            if stride < 1e-3:
                return
        elif after >= before * (1 - 1e-8):  # equal once the sharpness underflows
            return
        else:
            trail.append(new)
            stride = min(2 * stride, _STRIDE)


def _flattest_nearby(loss: Loss, w: Floats, across: Floats, strides: Floats) -> Floats:
    """The least ceiling on the top eigenvalues, which may cross, with the gradient held at zero."""
    from scipy.optimize import minimize

    top, unit = min(3, len(across)), _spectra(loss, w)[-1]

    def headroom_slopes(x: Floats) -> Floats:
        nudges = _NUDGE * np.eye(len(w))
        ahead, behind = np.split(_spectra(loss, np.vstack([x[:-1] + nudges, x[:-1] - nudges]))[:, -top:], 2)
        return np.column_stack([(behind - ahead).T / (2 * _NUDGE * unit), np.ones(top)])

    on_set = {
        "type": "eq",
        "fun": lambda x: across @ loss.gradient(x[:-1]) / unit,
        "jac": lambda x: np.pad(loss.hvp(x[:-1], across) / unit, ((0, 0), (0, 1))),
    }
    below = {"type": "ineq", "fun": lambda x: x[-1] - _spectra(loss, x[:-1])[-top:] / unit, "jac": headroom_slopes}
    last = np.eye(len(w) + 1)[-1]
    bounds = [*zip(w - strides, w + strides, strict=True), (0, None)]
    found = minimize(
        lambda x: x[-1],
        np.append(w, 1),
        jac=lambda x: last,
        method="SLSQP",
        bounds=bounds,
        constraints=[on_set, below],
        options={"ftol": 1e-12, "maxiter": 40},
    )
    return np.nan_to_num(found.x[:-1])  # type: ignore[no-any-return]


def _is_attained(loss: Loss, trail: list[Floats], dimension: int) -> bool:
    """False if the search was still heading outwards, and going on that way is no sharper."""
    if len(trail) < 3 or np.linalg.norm(trail[-1]) <= np.linalg.norm(trail[-2]):
        return True
    heading = (trail[-1] - trail[-2]) / np.linalg.norm(trail[-1] - trail[-2])
    [beyond] = settle(loss, (trail[-1] + _STRIDE * heading)[None], directions(loss, trail[-1], dimension)[1])[0]
    return not (
        _is_on_set(loss, beyond, trail[-1]) and _spectra(loss, beyond)[-1] <= _spectra(loss, trail[-1])[-1] * (1 + 1e-4)
    )
