"""From weights to a described fixed point: exactly if the weights allow it, else numerically."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy

from dynamics.algebra.budget import Undecided, within
from dynamics.equilibria.local.exact import exact_point, exact_reading, tidy
from dynamics.equilibria.local.numerical import numerical_point
from dynamics.equilibria.points import FixedPoint
from dynamics.results import show
from dynamics.runs.convergence import TOLERANCE, assess
from symbolic import Loss
from symbolic.formulas.names import real_twins, symbols_by_name
from symbolic.formulas.numbers import exact

SECONDS = 5.0
MAX_WEIGHTS = 300
MAX_WORK = 2e9  # rows times weights squared
_MAX_EXACT_WORK = 60_000  # rows times weights squared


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
