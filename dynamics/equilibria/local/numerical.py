"""A fixed point whose weights are floats."""

from typing import Any

import numpy as np
import sympy

from dynamics.algebra import spectra
from dynamics.equilibria.local.kinds import directions, has_hessian, is_lowest, kind_by_signs, resolve, settle, shape_at
from dynamics.equilibria.points import FixedPoint, Kind
from dynamics.results import Evidence
from dynamics.runs.convergence import TOLERANCE
from symbolic import Loss
from symbolic.formulas.numbers import Floats
from symbolic.networks.backpropagation import NetworkObjective

FLAT = 1e-10  # an eigenvalue below this part of the largest is suspected to be zero


def kink_point(loss: Loss, weights: tuple[Any, ...], value: Any, evidence: Evidence) -> FixedPoint:
    convex = isinstance(loss.objective, NetworkObjective) and loss.objective.is_convex
    kind = Kind.MINIMUM if convex or is_lowest(loss, value) else Kind.DEGENERATE
    return FixedPoint(weights, value, None, kind, None, evidence, on_kink=True)


def _scaled_solve(hessian: Floats, right: Floats) -> Floats:
    scales = np.sqrt(abs(hessian).max(axis=1))
    return np.linalg.solve(hessian / np.outer(scales, scales), right / scales) / scales  # type: ignore[no-any-return]


def _is_regular(loss: Loss, w: Floats) -> bool:
    """Whether the Hessian is safely nonsingular once each weight has its own unit, however unequal these are."""
    hessian = loss.hessian_at(w)
    scales = np.sqrt(abs(np.diag(hessian)))
    if not scales.all():
        return False
    # Rounding on a manifold, or next to a degenerate point, looks like a unit too, but changes at once.
    moves = 1e-7 * ((scales * abs(w)).max() + np.sqrt(abs(loss.value(w)))) / scales * np.cos(np.arange(loss.size))
    if not moves.any():
        return False
    here, there = (x / np.outer(scales, scales) for x in (hessian, loss.hessian_at(w + moves)))
    least = abs(np.linalg.eigvalsh(here)).min()
    return bool(least > 1e-9 and abs(there - here).max() < 1e-3 * least)


def _cleaned(loss: Loss, w: Floats) -> tuple[Floats, float]:
    """The weights and the loss, with zero for what is only rounding."""
    effects = abs(w) * np.sqrt(abs(np.nan_to_num(loss.hessian_at(w), posinf=0, neginf=0)).max(axis=1))
    w = np.where(
        (abs(w) < 1e-13 * abs(w).max()) & (effects <= 1e-13 * max(effects.max(), abs(loss.value(w)) ** 0.5)), 0.0, w
    )
    value = float(loss.value(w))
    return w, 0.0 if abs(value) < 1e-29 * (effects @ effects) else value


def regular_point(loss: Loss, w: Floats) -> FixedPoint:
    """A point whose Hessian is known not to be singular. A tiny eigenvalue is resolved in high precision."""
    w, value = _cleaned(loss, w)
    hessian = loss.hessian_at(w)
    spectrum = np.linalg.eigvalsh(hessian)
    if abs(spectrum).min() < FLAT * abs(spectrum).max():
        spectrum = np.array(spectra.eigenvalues(sympy.Matrix(hessian), rank=loss.size), dtype=float)
    kind = kind_by_signs(spectrum[-1] > 0, spectrum[0] < 0)
    return FixedPoint(tuple(w.tolist()), value, tuple(spectrum.tolist()), kind, 0, Evidence.NUMERICAL)


def _polished(loss: Loss, w: Floats) -> tuple[Floats, bool] | None:
    """After Newton's method, and whether the Hessian has stopped changing. None if it leaves the loss's domain."""
    hessian = loss.hessian_at(w)
    for _ in range(3):
        before = hessian
        try:
            with np.errstate(all="ignore"):
                w = w - _scaled_solve(before, loss.gradient(w))
        except np.linalg.LinAlgError:
            return w, False
        if not np.isfinite(w).all():
            return w, False
        hessian = loss.hessian_at(w)
        if not np.isfinite(hessian).all():
            return None
    scales = np.sqrt(abs(np.diag(before)))
    return w, bool((abs(hessian - before) <= 1e-2 * np.outer(scales, scales)).all())


def settled_on_edge(loss: Loss, w: Floats) -> Floats:
    """Where the loss's domain ends, as for x^1.5. The weights at the edge are held while the others are settled."""
    moves = np.diag(TOLERANCE * np.maximum(1, abs(w)))
    free = np.isfinite(loss.gradient(w + moves) + loss.gradient(w - moves)).all(axis=1)
    w = settle(loss, w[None], np.eye(loss.size)[free])[0][0]
    zeroed = np.where(~free & (abs(w) < TOLERANCE), 0.0, w)
    return zeroed if abs(loss.gradient(zeroed)).max() <= abs(loss.gradient(w)).max() else w


def _on_edge(loss: Loss, w: Floats) -> FixedPoint:
    w = settled_on_edge(loss, w)
    return kink_point(loss, tuple(w.tolist()), _cleaned(loss, w)[1], Evidence.NUMERICAL)


def numerical_point(loss: Loss, w: Floats) -> FixedPoint:
    """Describe weights that are close to a fixed point."""
    if has_hessian(loss, w):
        point = _smooth_point(loss, w)
        # Beside a kink the slope need not be small, and Newton's method then leaps to where nothing rests.
        if not loss.has_kinks or (abs(np.array(point.weights) - w) <= 1e-2 * np.maximum(1, abs(w))).all():
            return point
    return kink_point(loss, tuple(w.tolist()), _cleaned(loss, w)[1], Evidence.NUMERICAL)


def _smooth_point(loss: Loss, w: Floats) -> FixedPoint:
    if _is_regular(loss, w):
        polished = _polished(loss, w)
        if polished is None:
            return _on_edge(loss, w)
        if polished[1]:
            return regular_point(loss, polished[0])
    start = w
    for _ in range(2):  # settling lowers the eigenvalues along a manifold to rounding
        spectrum = loss.eigenvalues_at(w)
        flat = int((abs(spectrum) <= 1e-6 * abs(spectrum).max()).sum())
        w = settle(loss, w[None], directions(loss, w, flat)[1])[0][0]
        if not np.isfinite(loss.hessian_at(w)).all():
            return _on_edge(loss, start)
    w, vanishing = resolve(loss, w)
    w, value = _cleaned(loss, w)
    spectrum = loss.eigenvalues_at(w)
    zeroed = np.where(abs(spectrum) <= FLAT * abs(spectrum).max(), 0.0, spectrum)
    zeroed[np.argsort(abs(spectrum))[:vanishing]] = 0
    shape = shape_at(loss, w, value, zeroed.tolist(), exact=False)
    if not (shape.dimension or vanishing) and (abs(spectrum) > 1e-14 * abs(spectrum).max()).all() and loss.size > 1:
        zeroed = spectrum  # small, but neither rounding nor a manifold
    return FixedPoint(tuple(w.tolist()), value, tuple(zeroed.tolist()), *shape, Evidence.NUMERICAL)
