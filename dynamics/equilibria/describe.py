"""From weights to a described fixed point: exactly if the weights allow it, else numerically."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy

from dynamics.algebra import cells, spectra
from dynamics.algebra.budget import Undecided, within
from dynamics.equilibria.kinds import (
    Shape,
    directions,
    has_hessian,
    is_lowest,
    kind_by_signs,
    resolve,
    settle,
    shape_at,
)
from dynamics.equilibria.points import FixedPoint, Kind
from dynamics.equilibria.series import Term, leading_term
from dynamics.results import Evidence, show
from dynamics.runs.convergence import TOLERANCE, assess
from symbolic import Loss
from symbolic.formulas.names import real_twins, symbols_by_name
from symbolic.formulas.numbers import Floats, exact
from symbolic.networks.backpropagation import NetworkObjective
from symbolic.readings.expressions import ExpressionOps
from symbolic.readings.trees import vector

SECONDS = 5.0
FLAT = 1e-10  # an eigenvalue below this part of the largest is suspected to be zero
_NUDGE = sympy.Rational(1000, 1009)
MAX_WEIGHTS = 300
MAX_WORK = 2e9  # rows times weights squared
_MAX_EXACT_WORK = 60_000  # rows times weights squared


class _SimplifyingOps(ExpressionOps):
    """Sees that tanh(log(3)/2) is 1/2."""

    def apply(self, function: Any, *args: sympy.Expr) -> sympy.Expr:
        if any(argument.has(sympy.log, sympy.atanh) for argument in args):
            logs = [sympy.expand(argument.rewrite(sympy.log)) for argument in args]
            return sympy.cancel(sympy.expand(super().apply(function, *logs).rewrite(sympy.exp)))
        return super().apply(function, *args)


def tidy(value: Any) -> sympy.Expr:
    value = sympy.cancel(sympy.expand(exact(value)))
    return sympy.factor(value) if value.free_symbols else sympy.expand(sympy.radsimp(value))


def exact_reading(loss: Loss, weights: Sequence[sympy.Expr]) -> tuple[_SimplifyingOps, Any]:
    return _SimplifyingOps(symbols_by_name(loss.parameters)), vector(weights)


def is_large(loss: Loss) -> bool:
    """Whether analyses must do without its Hessian."""
    return loss.is_opaque or loss.size > MAX_WEIGHTS or loss.objective.rows * loss.size**2 > MAX_WORK


def describe(loss: Loss, weights: Any) -> FixedPoint:
    """The fixed point at these weights. Refuses weights that are not one."""
    given = list(np.ravel(np.array(weights, dtype=object)))
    if len(given) != loss.size:
        raise ValueError(f"The loss has {loss.size} weight(s) but the point has {len(given)}; give one value for each.")
    known = symbols_by_name(loss.parameters)
    point = [exact(value) for value in given]
    point = [value.xreplace({x: known.get(x.name, x) for x in value.free_symbols}) for value in point]
    if loss.parameters or any(value.free_symbols for value in point):
        return _describe_symbolic(loss, point)
    w = np.array([float(value) for value in point])
    gradient = loss.gradient(w)
    rounded = any(value.is_Rational and value.q > 10**9 for value in point)
    if not rounded and abs(gradient).max() < 1e-6 and loss.objective.rows * loss.size**2 <= _MAX_EXACT_WORK:
        try:
            if all(within(SECONDS, lambda: [value == 0 for value in _gradient(loss, point)])):
                return within(SECONDS, lambda: exact_point(loss, point))
        except Undecided:
            pass
    if not assess(loss, w[None], {}, lone=True).distance[0] <= TOLERANCE:
        cause = (
            "the gradient there is"
            if np.any(gradient)
            else "the loss is only saturated there, so its gradient rounds to"
        )
        raise ValueError(
            f"{show(w)} is not a fixed point: {cause} {show(gradient)}; take a point from fixed_points(loss)."
        )
    return numerical_point(loss, w)


def _gradient(loss: Loss, point: Sequence[sympy.Expr]) -> list[sympy.Expr]:
    return [tidy(slope) for slope in loss.objective.gradient(*exact_reading(loss, point))]


def _describe_symbolic(loss: Loss, point: Sequence[sympy.Expr]) -> FixedPoint:
    try:
        twins = real_twins({x for value in (*point, *loss.parameters) for x in value.free_symbols})
        gradient = within(SECONDS, lambda: [x and sympy.simplify(x.xreplace(twins)) for x in _gradient(loss, point)])
        if any(slope != 0 for slope in gradient):
            raise ValueError(
                f"{show(point)} is not a fixed point: the gradient there is {show(gradient)}; "
                "take a point from fixed_points(loss), or set the parameters with params=."
            )
        return within(SECONDS, lambda: exact_point(loss, point))
    except Undecided as why:
        raise ValueError(f"This point cannot be analysed with symbols because {why}; set them with params=.") from None


def exact_point(loss: Loss, point: Sequence[sympy.Expr]) -> FixedPoint:
    """Describe weights that are known to be an exact fixed point."""
    ops, w = exact_reading(loss, point)
    value = tidy(loss.objective.value(ops, w))
    if loss.parameters or any(x.free_symbols for x in point):
        hessian = sympy.Matrix(loss.read_hessian(ops, w)).applyfunc(tidy)
        return _conditional_point(loss, point, value, hessian)
    if not has_hessian(loss, np.array(point, dtype=float)):
        return _on_kink(loss, tuple(point), value, Evidence.EXACT)
    return with_hessian(loss, point, value, sympy.Matrix(loss.read_hessian(ops, w)).applyfunc(tidy))


def with_hessian(
    loss: Loss, point: Sequence[sympy.Expr], value: sympy.Expr, hessian: sympy.Matrix, rank: int | None = None
) -> FixedPoint:
    spectrum = spectra.eigenvalues(hessian, rank)
    signs = [float(x) for x in spectrum]
    w = np.array(point, dtype=float) if not all(signs) else np.empty(0)
    shape = shape_at(loss, w, value, signs, exact=True)
    # A probe can step over a neighbouring fixed point. The series cannot, but is slow on a set with irrational weights.
    if signs.count(0) == 1 and (not shape.dimension or all(x.is_Rational for x in point)):
        term = leading_term(loss, point)
        shape = Shape(_kind_with(signs, term), 0) if term else shape
    return FixedPoint(tuple(point), value, spectrum, *shape, Evidence.EXACT)


def _kind_with(signs: Sequence[float], term: Term | None, place: cells.Point | None = None) -> Kind:
    rises, falls = term.moves(place) if term else (False, False)
    return kind_by_signs(rises or max(signs) > 0, falls or min(signs) < 0)


def _on_kink(loss: Loss, weights: tuple[Any, ...], value: Any, evidence: Evidence) -> FixedPoint:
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


def _on_edge(loss: Loss, w: Floats) -> FixedPoint:
    """Where the loss's domain ends, as for x^1.5. The weights at the edge are held while the others are settled."""
    moves = np.diag(TOLERANCE * np.maximum(1, abs(w)))
    free = np.isfinite(loss.gradient(w + moves) + loss.gradient(w - moves)).all(axis=1)
    w = settle(loss, w[None], np.eye(loss.size)[free])[0][0]
    zeroed = np.where(~free & (abs(w) < TOLERANCE), 0.0, w)
    w = zeroed if abs(loss.gradient(zeroed)).max() <= abs(loss.gradient(w)).max() else w
    return _on_kink(loss, tuple(w.tolist()), _cleaned(loss, w)[1], Evidence.NUMERICAL)


def numerical_point(loss: Loss, w: Floats) -> FixedPoint:
    """Describe weights that are close to a fixed point."""
    if not has_hessian(loss, w):
        return _on_kink(loss, tuple(w.tolist()), _cleaned(loss, w)[1], Evidence.NUMERICAL)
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


def _conditional_point(loss: Loss, point: Sequence[sympy.Expr], value: sympy.Expr, hessian: sympy.Matrix) -> FixedPoint:
    """With symbols: where the point exists, and its kind if that is the same wherever it does."""
    powers = {power for x in point for power in x.atoms(sympy.Pow) if power.base.free_symbols}
    positive = {power.base for power in powers if power.exp.is_Rational and power.exp.q % 2 == 0}
    positive |= {log.args[0] for x in point for log in x.atoms(sympy.log) if log.free_symbols}
    positive |= {1 - f.args[0] ** 2 for x in point for f in x.atoms(sympy.atanh) if f.free_symbols}
    nonzero = {power.base for power in powers if power.exp.is_negative}
    try:
        spectrum = spectra.eigenvalues(hessian)
    except Undecided:
        spectrum = None
    coefficients = [sympy.cancel((-1) ** k * c) for k, c in enumerate(hessian.charpoly().all_coeffs())][1:]
    while coefficients and coefficients[-1] == 0:
        coefficients.pop()
    flat, kind = loss.size - len(coefficients), Kind.CONDITIONAL
    dimension = None if flat else 0
    try:
        symbols = sorted({x for part in (*point, *loss.parameters) for x in part.free_symbols}, key=str)
        term = leading_term(loss, point) if flat else None
        beyond = [term.coefficient] if term else []
        walls = [*positive, *nonzero, *coefficients, *beyond]
        places = cells.samples(walls, symbols)
        if flat and not term:  # at a round value a term may vanish, which would look like a set
            nudged = ({x: at[x] + _NUDGE / (k + 2) ** 2 for k, x in enumerate(symbols)} for at in places)
            places = [at for at in nudged if all(wall.xreplace(at).is_nonzero for wall in walls)] + places
        places = list(filter(cells.all_positive(list(positive)), places))
        shapes = {_shape_for(loss, point, value, hessian, term, place) for place in places}
        if len(shapes) == 1:
            [(kind, dimension)] = shapes
            nonzero |= cells.factors([*coefficients[-1:], *beyond]) if kind is not Kind.CONDITIONAL else set()
        elif len({shape.dimension for shape in shapes}) == 1:
            dimension = shapes.pop().dimension
    except Undecided:
        twins = real_twins(hessian.free_symbols)
        if not flat and all(c.xreplace(twins).is_positive for c in coefficients):
            kind = kind_by_signs(rises=True, falls=False)
    twins = real_twins({x for part in positive | nonzero for x in part.free_symbols})
    condition = sympy.And(
        *map(cells.is_positive, positive),
        *(
            sympy.Ne(x, 0)
            for x in nonzero
            if not x.xreplace(twins).is_nonzero and not any(sympy.cancel(p / x).is_polynomial() for p in positive)
        ),
    )
    return FixedPoint(tuple(point), value, spectrum, kind, dimension, Evidence.EXACT, condition=condition)


def _shape_for(
    loss: Loss,
    point: Sequence[sympy.Expr],
    value: sympy.Expr,
    hessian: sympy.Matrix,
    term: Term | None,
    place: cells.Point,
) -> Shape:
    """The shape throughout the cell that `place` stands for."""
    signs = [float(x) for x in spectra.eigenvalues(hessian.xreplace(place))]
    flat, kind = signs.count(0), _kind_with(signs, term, place)
    if not flat or (term and flat == 1):
        return Shape(kind, 0)
    if term and kind is Kind.SADDLE:
        return Shape(kind, None)
    there = loss.subs({x: place[x] for x in loss.parameters})
    w = np.array([x.xreplace(place) for x in point], dtype=float)
    probed = shape_at(there, w, value.xreplace(place), signs, exact=True)
    if probed.dimension and not term:
        return probed
    # What a probe sees beyond the Hessian may change inside the cell.
    if kind is Kind.SADDLE or is_lowest(loss, value):
        return Shape(kind if kind is Kind.SADDLE else Kind.MINIMUM, None)
    return Shape(Kind.CONDITIONAL, None)
