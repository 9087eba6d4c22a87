"""Tries the routes to the fixed points, the most exact first, and says which ones fell through."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import sympy

from dynamics.algebra.budget import Undecided, within
from dynamics.equilibria.boxes import Box, contains, read_box
from dynamics.equilibria.certified.enclosures import Enclosures
from dynamics.equilibria.certified.krawczyk import certify, prove
from dynamics.equilibria.exact.inversion import fitted_points, is_one_invertible_layer, substituted_points
from dynamics.equilibria.exact.parametric import parametric_points
from dynamics.equilibria.exact.polynomial import is_polynomial, polynomial_points
from dynamics.equilibria.features.infinity import escapes
from dynamics.equilibria.features.regions import is_piecewise_linear, with_equations
from dynamics.equilibria.local.describe import MAX_WEIGHTS, MAX_WORK, is_large
from dynamics.equilibria.points import FixedPoint, FixedPoints
from dynamics.equilibria.search import searched_points, starts_for
from symbolic import Loss
from symbolic.loss import Params
from symbolic.networks.backpropagation import NetworkObjective

MAX_PROVED_WEIGHTS = 6
_MAX_POLYNOMIAL_WEIGHTS = 40
_MAX_INVERTED_TERMS = 6_000  # rows times weights
_MAX_UNASKED_TERMS = 600  # rows times weights squared, for certifying points without a box
_MAX_ESCAPE_WORK = 200_000  # rows times weights squared
_PROOF_BUDGETS = 11  # a proof in three or more weights may take this many times `seconds`

Route = Callable[[Loss], list[FixedPoint]]


def fixed_points(
    loss: Loss, box: Any = None, *, params: Params = None, seconds: float = 5.0, seed: int = 0
) -> FixedPoints:
    """The points where ∇U = 0, each with its kind and with how it is known.

    Exact routes come first, for `seconds` each. In a `box`, one `(low, high)` for all weights or one for each,
    a smooth loss then gets a proof by interval arithmetic. Last comes a search from `seed`, which is never called
    complete. Parameters that `params` does not set stay symbols.
    """
    if not isinstance(loss, Loss):
        raise ValueError("fixed_points takes a loss; for a Training, pass training.loss.")
    if is_large(loss):
        raise ValueError(
            f"Fixed points are listed for our own losses of up to {MAX_WEIGHTS} weights and {MAX_WORK:.0e} rows × "
            f"weights², and this one has {loss.size:,} weights and {loss.objective.rows:,} rows; use track instead."
        )
    limits, given = read_box(box, loss.size), loss.subs(params or {})
    found = _find(given, limits, seconds, seed)
    if _may_escape(given, found) and not limits:
        with suppress(Undecided):
            found = replace(found, escapes=within(2 * max(seconds, 5), lambda: escapes(given, seed=seed)))
    points = (replace(point, origin=(loss, dict(params or {}))) for point in found)
    return replace(found, points=tuple(sorted(points, key=_order)), box=limits)


def _find(loss: Loss, box: Box | None, seconds: float, seed: int) -> FixedPoints:
    notes: tuple[str, ...] = ()
    for route in _exact_routes(loss):
        try:
            points = within(seconds, partial(route, loss))
        except Undecided as why:
            notes = (f"There is no exact answer because {why}.",)
            continue
        notes = ("At special values of the parameters, points may merge or new ones appear.",) * bool(loss.parameters)
        notes += ("Sets are given whole, whether or not they meet the box.",) * bool(
            box and any(p.dimension for p in points)
        )
        return FixedPoints(tuple(p for p in points if not box or _may_be_inside(p, box)), True, notes)
    if loss.parameters:
        names = ", ".join(map(str, loss.parameters))
        raise ValueError(f"The fixed points have no closed form in {names} that could be found; set them with params=.")
    searched = FixedPoints(
        tuple(searched_points(loss, box, seed)),
        False,
        (*notes, f"These come from a search with {len(starts_for(loss, box, seed)):,} starts."),
    )
    if not loss.has_kinks and is_piecewise_linear(loss):
        searched = replace(searched, points=tuple(with_equations(loss, p) if p.dimension else p for p in searched))
    try:
        if box and loss.size > MAX_PROVED_WEIGHTS:
            raise Undecided(f"the loss has more than {MAX_PROVED_WEIGHTS} weights")
        found = _proved(loss, box, searched, seconds) if box else _certified(loss, searched, seconds)
    except Undecided as why:
        found = replace(
            searched, notes=(*searched.notes, *[f"There is no proof for the box because {why}."] * bool(box))
        )
    if _is_convex(loss) and len(found) == 1 and not found.complete:
        return FixedPoints(found.points, True, ("The loss is convex, so it has no other.",))
    return found


def _certified(loss: Loss, searched: FixedPoints, seconds: float) -> FixedPoints:
    """With a proof for each isolated point, though none that the list is complete."""
    if not any(map(_is_regular, searched)) or loss.objective.rows * loss.size**2 > _MAX_UNASKED_TERMS:
        return searched

    def proved() -> tuple[FixedPoint, ...]:
        enclosures = Enclosures(loss)
        return tuple(certify(loss, enclosures, point) if _is_regular(point) else point for point in searched)

    hint = ("Give a box to get a proof that none is missing in it.",) * (loss.size <= 4)
    return replace(searched, points=within(seconds, proved), notes=(*searched.notes, *hint))


def _proved(loss: Loss, box: Box, searched: FixedPoints, seconds: float) -> FixedPoints:
    """The proof's points, and the search's wherever the proof is undecided."""
    budget = seconds * (_PROOF_BUDGETS if loss.size > 2 else 1)
    if any(point.dimension for point in searched):  # no proof can finish on a set, so it only narrows the boxes
        budget = seconds / 5
    points, undecided = prove(loss, within(seconds, lambda: Enclosures(loss)), box, budget)
    if not undecided:
        return FixedPoints(tuple(points), True, ("Interval arithmetic proves it.",))
    places = np.array([point.weights for point in points]).reshape(-1, loss.size)
    for point in searched:
        w = np.array(point.weights, dtype=float)
        if not np.isclose(places, w, rtol=1e-6, atol=1e-9).all(axis=1).any():
            points.append(point)
    note = f"Interval arithmetic proves that any other lies in one of {len(undecided)} undecided box(es)."
    return FixedPoints(tuple(points), False, (note,), undecided=undecided)


def _exact_routes(loss: Loss) -> list[Route]:
    terms = loss.size * loss.objective.rows
    if loss.parameters and terms <= _MAX_INVERTED_TERMS and loss.size <= 9 and loss.expr.is_polynomial(*loss.weights):
        return [parametric_points]
    if is_polynomial(loss) and not loss.parameters:
        return [polynomial_points] * (loss.size <= _MAX_POLYNOMIAL_WEIGHTS)
    routes: list[Route] = [fitted_points] * (terms <= _MAX_INVERTED_TERMS and is_one_invertible_layer(loss))
    small = loss.size <= 6 and loss.objective.rows <= 16
    return routes + [substituted_points] * (small and not loss.has_kinks)


def _is_regular(point: FixedPoint) -> bool:
    return point.evidence != "exact" and point.dimension == 0 and all(point.eigenvalues or [0])


def _is_convex(loss: Loss) -> bool:
    return isinstance(loss.objective, NetworkObjective) and loss.objective.is_convex


def _may_escape(loss: Loss, found: FixedPoints) -> bool:
    if loss.parameters or loss.has_kinks or is_polynomial(loss) or (_is_convex(loss) and len(found)):
        return False
    return loss.objective.rows * loss.size**2 <= _MAX_ESCAPE_WORK


def _may_be_inside(point: FixedPoint, box: Box) -> bool:
    if point.dimension or sympy.Tuple(*point.weights).free_symbols:
        return True
    return bool(contains(box, np.array(point.weights, dtype=float)))


def _order(point: FixedPoint) -> tuple[Any, ...]:
    def number(value: Any) -> float:
        value = sympy.sympify(value, strict=True)
        return complex(value.xreplace(dict.fromkeys(value.free_symbols, sympy.S.One))).real

    level = float(f"{number(point.loss):.9g}") if abs(number(point.loss)) > 1e-18 else 0.0
    return level, -(point.dimension or 0), *map(number, point.weights)
