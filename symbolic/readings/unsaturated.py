"""A reading in which no function flattens out fully, to show what saturation hides."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import sympy

from symbolic.formulas.functions import Expm1, Logistic
from symbolic.readings.ops import Batch, Ops, T, Value

# Each function's slope is about 1e-7 at these arguments.
_RANGES = {
    sympy.tanh: (-8, 8),
    Logistic: (-16, 16),
    sympy.exp: (-16, math.inf),
    Expm1: (-16, math.inf),
    sympy.erf: (-4, 4),
    sympy.erfc: (-4, 4),
}


class UnsaturatedOps(Ops):
    """The reading beneath, with the arguments of saturating functions held in range."""

    def __init__(self, base: Ops) -> None:
        super().__init__(base.params)
        self.base = base

    def call(self, function: Any, *args: Value) -> Value:
        if function in _RANGES:
            low, high = _RANGES[function]
            args = (self.minimum(self.maximum(args[0], low), high),)
        return self.base.call(function, *args)

    def number(self, value: sympy.Expr) -> Value:
        return self.base.number(value)

    def primitive(self, name: str, *args: Value) -> Value:
        return self.base.primitive(name, *args)

    def stack(self, items: Sequence[Value]) -> Value:
        return self.base.stack(items)

    def mean_over_rows(self, total: Callable[[Value], T], table: Any, batch: Batch | None = None) -> T:
        return self.base.mean_over_rows(total, table, batch)
