"""The SymPy reading: arrays of exact expressions."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from sympy.logic.boolalg import Boolean

from symbolic.formulas.functions import Special
from symbolic.formulas.names import name_of
from symbolic.formulas.numbers import exact
from symbolic.readings.ops import Ops, Value

_RELATIONS: dict[str, Callable[..., Any]] = {
    "less": sympy.Lt,
    "equal": sympy.Eq,
    "floor": sympy.floor,
    "where": lambda condition, a, b: sympy.Piecewise((a, condition), (b, True)),
}


def elementwise(function: Callable[..., Any], *args: Value) -> Value:
    if any(isinstance(argument, np.ndarray) for argument in args):
        with np.errstate(all="ignore"):
            return np.frompyfunc(function, len(args), 1)(*args)
    return function(*args)


def is_condition(value: Value) -> bool:
    return isinstance(value, bool | Boolean) and not isinstance(value, sympy.Symbol)


def exactly(value: Value) -> sympy.Basic:
    """As `exact`, for what a method may hold: conditions, infinities, and floats that arithmetic has rounded."""
    if is_condition(value) or value in (math.inf, -math.inf):
        return sympy.sympify(value, strict=True)
    if isinstance(value, sympy.Expr):
        return value.xreplace({number: _unrounded(float(number)) for number in value.atoms(sympy.Float)})
    return exact(value)


def _unrounded(number: float) -> sympy.Expr:
    simple = Fraction(number).limit_denominator(10**6)
    return exact(simple if math.isclose(simple, number, rel_tol=1e-15) else f"{number:.15g}")


class ExpressionOps(Ops):
    """A parameter that has no value stays a symbol."""

    is_exact = True

    def number(self, value: sympy.Expr) -> Value:
        return value

    def primitive(self, name: str, *args: Value) -> Value:
        return elementwise(_RELATIONS[name], *args)

    def call(self, function: Any, *args: Value) -> Value:
        return elementwise(lambda *scalars: self.apply(function, *map(exactly, scalars)), *args)

    def apply(self, function: Any, *args: sympy.Expr) -> sympy.Expr:
        result = function(*args)
        return result.plain() if isinstance(result, Special) else result

    def maximum(self, a: Value, b: Value) -> Value:
        return self.call(sympy.Max, a, b)

    def minimum(self, a: Value, b: Value) -> Value:
        return self.call(sympy.Min, a, b)

    def _combine(self, part: sympy.Basic, visit: Callable[[sympy.Basic], Value]) -> Value:
        if part.is_Symbol:
            return self.params.get(name_of(part), part)
        if part.is_Pow:
            return visit(part.base) ** visit(part.exp)
        if isinstance(part, Special):
            return self.call(part.func, *map(visit, part.args))
        return super()._combine(part, visit)
