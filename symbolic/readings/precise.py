"""The high-precision reading: arrays of FLINT balls, for what double precision cannot resolve."""

from typing import Any

import flint
import sympy

from symbolic.formulas.functions import plain
from symbolic.readings.expressions import elementwise
from symbolic.readings.ops import Ops, Value

BITS = 256

_OTHERS: dict[str, Any] = {
    "less": lambda a, b: flint.arb(a).mid() < flint.arb(b).mid(),
    "equal": lambda a, b: flint.arb(a).mid() == flint.arb(b).mid(),
    "where": lambda condition, a, b: flint.arb(a if condition else b),
    "abs": abs,
    "pow": pow,
}


def ball(value: sympy.Expr) -> Any:
    """A ball that holds an exact number."""
    if value.is_Rational:
        return flint.arb(flint.fmpq(value.p, value.q))
    if not value.is_finite:
        return flint.arb("nan")
    middle = flint.arb(str(plain(value).evalf(BITS // 3 + 10)))
    return middle * flint.arb(1, 2.0 ** (2 - BITS))


class PreciseOps(Ops):
    """Use it inside `flint.ctx.workprec(BITS)`. Balls do not overflow, and the data are read exactly."""

    is_exact = True

    def __init__(self) -> None:
        super().__init__()
        self._tables: dict[int, tuple[Any, Value]] = {}

    def number(self, value: sympy.Expr) -> Value:
        return ball(value)

    def primitive(self, name: str, *args: Value) -> Value:
        return elementwise(_OTHERS.get(name) or (lambda *x: getattr(flint.arb, name)(*map(flint.arb, x))), *args)

    def array(self, table: Any) -> Value:
        if id(table) not in self._tables:
            self._tables[id(table)] = (table, super().array(table))
        return self._tables[id(table)][1]
