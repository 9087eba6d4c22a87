"""Tries the routes to the fixed points, the most exact first, and says which ones fell through."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import sympy

from dynamics.algebra.budget import Undecided, within
from dynamics.equilibria.inversion import fitted_points, is_one_invertible_layer, substituted_points
from dynamics.equilibria.parametric import parametric_points
from dynamics.equilibria.points import FixedPoint, FixedPoints
from dynamics.equilibria.polynomial import is_polynomial, polynomial_points
from dynamics.equilibria.search import Box, searched_points, starts_for
from symbolic import Loss
from symbolic.formulas.numbers import floats
from symbolic.loss import Params
from symbolic.networks.backpropagation import NetworkObjective

MAX_WEIGHTS = 300
MAX_WORK = 2e9  # rows times weights squared
_MAX_EXACT_TERMS = 6_000  # rows times weights

Route = Callable[[Loss], list[FixedPoint]]


def fixed_points(
    loss: Loss, box: Any = None, *, params: Params = None, seconds: float = 5.0, seed: int = 0
) -> FixedPoints:
    """The points where ∇U = 0, each with its kind and with how it is known.

    `box` is one `(low, high)` for all weights, or one for each. Each exact route may take `seconds`; then
    the next is tried, and last a search from `seed` that is labelled numerical and incomplete.
    Parameters that `params` does not set stay symbols.
    """
    if not isinstance(loss, Loss):
        raise ValueError("fixed_points takes a loss; for a Training, pass training.loss.")
    if loss.size > MAX_WEIGHTS or loss.objective.rows * loss.size**2 > MAX_WORK:
        raise ValueError(
            f"Fixed points are listed for up to {MAX_WEIGHTS} weights and {MAX_WORK:.0e} rows × weights², and this "
            f"loss has {loss.size:,} weights and {loss.objective.rows:,} rows; train it with simulate instead."
        )
    limits = read_box(box, loss.size)
    found = _find(loss.subs(params or {}), limits, seconds, seed)
    points = (replace(point, origin=(loss, dict(params or {}))) for point in found)
    return replace(found, points=tuple(sorted(points, key=_order)), box=limits)


def _find(loss: Loss, box: Box | None, seconds: float, seed: int) -> FixedPoints:
    notes = []
    for route in _exact_routes(loss):
        try:
            points = within(seconds, partial(route, loss))
        except Undecided as why:
            notes = [f"There is no exact answer because {why}."]
            continue
        caveat = ["At special values of the parameters, points may merge or new ones appear."] * bool(loss.parameters)
        return FixedPoints(tuple(p for p in points if not box or _may_be_inside(p, box)), True, tuple(caveat))
    if loss.parameters:
        names = ", ".join(map(str, loss.parameters))
        raise ValueError(f"The fixed points have no closed form in {names} that could be found; set them with params=.")
    points = searched_points(loss, box, seed)
    if _is_convex(loss) and len(points) == 1:
        return FixedPoints(tuple(points), True, (*notes, "The loss is convex, so it has no other."))
    return FixedPoints(
        tuple(points),
        False,
        (*notes, f"They come from a search with {len(starts_for(loss, box, seed)):,} starts."),
    )


def _exact_routes(loss: Loss) -> list[Route]:
    if loss.size * loss.objective.rows > _MAX_EXACT_TERMS:
        return []
    if is_polynomial(loss) or (loss.parameters and loss.size <= 9 and loss.expr.is_polynomial(*loss.weights)):
        return [parametric_points if loss.parameters else polynomial_points]
    routes: list[Route] = [fitted_points] if is_one_invertible_layer(loss) else []
    small = loss.size <= 6 and loss.objective.rows <= 16
    return routes + [substituted_points] * (small and not loss.parameters and not loss.has_kinks)


def _is_convex(loss: Loss) -> bool:
    return isinstance(loss.objective, NetworkObjective) and loss.objective.is_convex


def read_box(box: Any, size: int) -> Box | None:
    if box is None:
        return None
    limits = floats(box, "the box")
    if limits.shape not in ((2,), (1, 2), (size, 2)) or not (limits[..., 0] < limits[..., 1]).all():
        raise ValueError(f"The box is not {size} pair(s) (low, high) with low < high; give one pair, or one a weight.")
    return tuple((low, high) for low, high in np.broadcast_to(limits, (size, 2)).tolist())


def _may_be_inside(point: FixedPoint, box: Box) -> bool:
    if point.dimension or sympy.Tuple(*point.weights).free_symbols:
        return True
    return all(low <= float(x) <= high for x, (low, high) in zip(point.weights, box, strict=True))


def _order(point: FixedPoint) -> tuple[Any, ...]:
    def number(value: Any) -> float:
        value = sympy.sympify(value, strict=True)
        return complex(value.xreplace(dict.fromkeys(value.free_symbols, sympy.S.One))).real

    return float(f"{number(point.loss):.9g}") if abs(number(point.loss)) > 1e-18 else 0.0, *map(number, point.weights)
