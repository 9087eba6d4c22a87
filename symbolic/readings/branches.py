"""A SymPy reading that takes each kink's side as it is at one point, and notes where that holds."""

from collections.abc import Mapping
from typing import Any

import sympy

from symbolic.formulas.functions import Magnitude, Special
from symbolic.readings.expressions import ExpressionOps, elementwise, exactly
from symbolic.readings.ops import Ops, Value


class BranchOps(ExpressionOps):
    """`positive` gathers the expressions that stay positive for as long as the same branches are taken."""

    maximum, minimum = Ops.maximum, Ops.minimum

    def __init__(self, at: Mapping[sympy.Symbol, sympy.Expr]) -> None:
        super().__init__()
        self.at = at
        self.positive: dict[sympy.Expr, None] = {}  # ordered, without repeats

    def primitive(self, name: str, *args: Value) -> Value:
        return elementwise(self._choose, *args) if name == "where" else super().primitive(name, *args)

    def _choose(self, condition: Any, a: Any, b: Any) -> sympy.Expr:
        for relation in sympy.S(condition).atoms(sympy.Rel):
            gap = sympy.expand(relation.lhs - relation.rhs)
            self.positive[gap if gap.xreplace(self.at) >= 0 else -gap] = None
        return exactly(a if sympy.S(condition).xreplace(self.at) else b)

    def apply(self, function: Any, *args: sympy.Expr) -> sympy.Expr:
        if function is Magnitude:
            return self._choose(args[0] < 0, -args[0], args[0])
        if isinstance(function, type) and issubclass(function, Special) and function(*args).kink() is not None:
            return function.compute(self, *args)
        return super().apply(function, *args)
