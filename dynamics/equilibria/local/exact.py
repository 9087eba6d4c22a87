"""A fixed point whose weights are exact."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy

from dynamics.algebra import spectra
from dynamics.equilibria.local.conditional import conditional_point
from dynamics.equilibria.local.kinds import Shape, has_hessian, shape_at
from dynamics.equilibria.local.numerical import kink_point
from dynamics.equilibria.local.series import kind_with, leading_term
from dynamics.equilibria.points import FixedPoint
from dynamics.results import Evidence
from symbolic import Loss
from symbolic.formulas.names import symbols_by_name
from symbolic.formulas.numbers import exact
from symbolic.readings.expressions import ExpressionOps
from symbolic.readings.trees import vector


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


def exact_point(loss: Loss, point: Sequence[sympy.Expr]) -> FixedPoint:
    """Describe weights that are known to be an exact fixed point."""
    ops, w = exact_reading(loss, point)
    value = tidy(loss.objective.value(ops, w))
    if loss.parameters or any(x.free_symbols for x in point):
        hessian = sympy.Matrix(loss.read_hessian(ops, w)).applyfunc(tidy)
        return conditional_point(loss, point, value, hessian)
    if not has_hessian(loss, np.array(point, dtype=float)):
        return kink_point(loss, tuple(point), value, Evidence.EXACT)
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
        shape = Shape(kind_with(signs, term), 0) if term else shape
    return FixedPoint(tuple(point), value, spectrum, *shape, Evidence.EXACT)
