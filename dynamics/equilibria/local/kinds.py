"""Is it a minimum? Where the Hessian has zero eigenvalues, the loss itself is asked.

The weights are moved along the flat directions and settled again across them. The change of the loss, in
high precision, then tells a manifold (none) from a rise or a fall at higher order.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import flint
import numpy as np
import sympy

from dynamics.algebra.budget import Undecided, within
from dynamics.equilibria.points import Kind
from symbolic import Loss
from symbolic.formulas.names import real_twins
from symbolic.formulas.numbers import Floats
from symbolic.networks.backpropagation import NetworkObjective
from symbolic.readings.precise import BITS, PreciseOps
from symbolic.readings.trees import vector

_DIRECTIONS = 12
_SETTLING_STEPS = 6
_RESOLVING_STEPS = 40
_MAX_PRECISE_WORK = 100_000  # rows times weights


class Shape(NamedTuple):
    kind: Kind
    dimension: int | None


def kind_by_signs(rises: bool, falls: bool) -> Kind:
    return Kind.SADDLE if rises and falls else Kind.MINIMUM if rises else Kind.MAXIMUM if falls else Kind.DEGENERATE


def shape_at(loss: Loss, w: Floats, value: Any, spectrum: Sequence[Any], exact: bool) -> Shape:
    """The kind of a fixed point, and the dimension of the set through it. `spectrum` has exact zeros."""
    rises, falls = any(x > 0 for x in spectrum), any(x < 0 for x in spectrum)
    flat = sum(not x for x in spectrum)
    if not flat:
        return Shape(kind_by_signs(rises, falls), 0)
    radii = (1e-5,) if loss.has_kinks else (1e-6, 1e-4, 1e-2) if exact else (1e-4, 1e-2)
    changes = _changes(loss, w, flat, radii[0])
    for radius in radii[1:]:  # each direction is judged at the least distance that shows a change
        changes = changes if changes.all() else np.where(changes, changes, _changes(loss, w, flat, radius))
    if not changes.any():
        kind = kind_by_signs(rises, falls)
        return Shape(Kind.MINIMUM if kind is Kind.DEGENERATE and is_lowest(loss, value) else kind, flat)
    kind = kind_by_signs(rises or any(changes > 0), falls or any(changes < 0))
    if flat == 1 and changes.all():
        return Shape(kind, 0)
    # In two or more directions, samples can show a saddle but cannot rule one out.
    if kind is Kind.SADDLE or (kind is Kind.MINIMUM and is_lowest(loss, value)):
        return Shape(kind, None)
    return Shape(Kind.DEGENERATE, None)


def directions(loss: Loss, w: Floats, flat: int) -> tuple[Floats, Floats]:
    """The Hessian's eigenvectors, as rows: the `flat` nearest to zero, and the others."""
    values, vectors = np.linalg.eigh(loss.hessian_at(w))
    ordered = vectors.T[np.argsort(abs(values))]
    return ordered[:flat], ordered[flat:]


def settle(loss: Loss, points: Floats, across: Floats) -> tuple[Floats, Floats]:
    """Newton's method within the span of `across`, and a bound on what its error adds to the loss."""
    if not len(across):
        return points, np.zeros(len(points))
    for _ in range(_SETTLING_STEPS):
        curvature = across @ np.nan_to_num(loss.hessian_at(points), posinf=0, neginf=0) @ across.T
        slopes = np.nan_to_num(loss.gradient(points), posinf=0, neginf=0) @ across.T
        unit = abs(curvature).max(axis=(1, 2), keepdims=True) + 1e-300  # the inverse of a tiny curvature overflows
        with np.errstate(over="ignore", invalid="ignore"):
            steps = np.linalg.pinv(curvature / unit, hermitian=True) @ slopes[..., None] / unit
            moved = points - steps[..., 0] @ across
        points = np.where(np.isfinite(moved).all(axis=1, keepdims=True), moved, points)
    sizes = abs(np.linalg.eigvalsh(curvature)) + 1e-300
    rounding = 1e-14 * (sizes.max(axis=1) * (1 + abs(points).max()) + abs(loss.value(points)))
    return points, 10 * (rounding + np.linalg.norm(slopes, axis=1)) ** 2 / sizes.min(axis=1)


def resolve(loss: Loss, w: Floats) -> tuple[Floats, int]:
    """Weights nearer to the fixed point, and how many of the smallest eigenvalues cannot be told from zero.

    Beside a degenerate point an eigenvalue is small only as the distance is, so its size and sign say nothing. It
    shows by shrinking to half or less with each step of Newton's method, where a true one stays.
    """
    vanishing = 0
    for _ in range(_RESOLVING_STEPS):
        values, vectors = np.linalg.eigh(loss.hessian_at(w))
        order, scale = np.argsort(abs(values)), max(1, abs(w).max())
        values, vectors = values[order], vectors.T[order]
        slopes = vectors @ _precise_gradient(loss, w)
        usable = (abs(values) > 1e-14 * abs(values).max()) & (abs(slopes) < 1e-3 * scale * abs(values))
        step = np.divide(slopes, values, out=np.zeros(loss.size), where=usable) @ vectors
        after = loss.hessian_at(w - step - 1e-15 * np.copysign(w, step))  # a step below rounding must still move
        if not np.isfinite(after).all():
            break
        changed = usable & (abs(np.einsum("ij,jk,ik->i", vectors, after, vectors) - values) > abs(values) / 4)
        vanishing = int(np.flatnonzero(changed).max(initial=-1)) + 1
        if not vanishing or abs(step).max() < 1e-7 * scale or not has_hessian(loss, w - step):
            break
        w = w - step
    return w, vanishing


def _precise_gradient(loss: Loss, w: Floats) -> Floats:
    """Cancellation rounds the gradient to zero well before a degenerate point is reached."""
    if loss.size * loss.objective.rows > _MAX_PRECISE_WORK:
        return loss.gradient(w)
    with flint.ctx.workprec(BITS):
        return np.array([float(x) for x in loss.objective.gradient(PreciseOps(), vector(map(flint.arb, w.tolist())))])


def _changes(loss: Loss, w: Floats, flat: int, radius: float) -> Floats:
    """The loss's change along some flat directions, with zero for what is lost in noise."""
    along, across = directions(loss, w, flat)
    mixtures = np.random.default_rng(0).normal(size=(1 if flat == 1 else _DIRECTIONS, flat))
    moves = mixtures / np.linalg.norm(mixtures, axis=1, keepdims=True) @ along * radius * max(1, abs(w).max())
    with np.errstate(all="ignore"):
        points, noise = settle(loss, np.vstack([w, w + moves, w - moves]), across)
    if loss.size * loss.objective.rows > _MAX_PRECISE_WORK:
        values = loss.value(points)
        changes, noise = values - values[0], noise + 1e-14 * abs(values)
    else:
        with flint.ctx.workprec(BITS):
            ops = PreciseOps()
            balls = [loss.objective.value(ops, vector(map(flint.arb, point.tolist()))) for point in points]
            changes = np.array([float(ball - balls[0]) for ball in balls])
            noise = noise + [float((ball - balls[0]).rad()) for ball in balls]
    return np.where(abs(changes) > noise + noise[0], changes, 0)[1:]


def is_lowest(loss: Loss, value: Any) -> bool:
    """Whether the loss is, by its form, nowhere below this value."""
    level = sympy.Rational(0) if isinstance(value, float) and abs(value) < 1e-24 else sympy.sympify(value, strict=True)
    if isinstance(loss.objective, NetworkObjective) and not (loss.parameters or level.free_symbols):
        floor = _linear_floor(loss.objective)
        return bool((level == 0 and loss.objective.is_nonnegative) or (floor and level <= floor * (1 + 1e-12)))
    excess = (loss.expr - level).xreplace(real_twins({*loss.weights, *loss.parameters, *level.free_symbols}))
    try:
        return bool(excess.is_nonnegative or within(1, lambda: sympy.factor(excess).is_nonnegative))
    except Undecided:
        return False


def _linear_floor(net: NetworkObjective) -> float | None:
    """The least loss of one linear layer, which a stack of them cannot beat."""
    last = replace(net.layers[-1], inputs=net.layers[0].inputs, offset=0, number=1)
    single = replace(net, layers=(last,))
    if net.penalty or not (
        single.is_quadratic and single.is_convex and all(x.activation.slope == 1 for x in net.layers)
    ):
        return None
    loss, origin = Loss(single), np.zeros(last.size)
    return float(loss.value(np.linalg.lstsq(loss.hessian_at(origin), -loss.gradient(origin))[0]))


def has_hessian(loss: Loss, w: Floats) -> bool:
    """False where the gradient or the Hessian jumps, or is infinite."""
    return bool(np.isfinite(loss.hessian_at(w)).all()) and not loss.is_on_kink(w)
