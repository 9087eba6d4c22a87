"""Dual numbers over any other reading: pushed through a gradient they give Hessian-vector products."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import sympy

from symbolic.readings.ops import MAX_ITERATIONS, Batch, Ops, T, Value, integer_power
from symbolic.readings.trees import map_tree


class Dual:
    """A scalar or an array together with its derivative along one direction."""

    __slots__ = ("tangent", "value")
    __array_ufunc__ = None  # so that `array * dual` comes here

    def __init__(self, value: Value, tangent: Value) -> None:
        self.value, self.tangent = value, tangent

    def _linear(self, function: Callable[[Value], Value]) -> "Dual":
        return Dual(function(self.value), function(self.tangent))

    def __add__(self, other: Value) -> "Dual":
        if isinstance(other, Dual):
            return Dual(self.value + other.value, self.tangent + other.tangent)
        total = self.value + other
        grew = np.shape(total) != np.shape(self.value)
        return Dual(total, self.tangent + 0 * other if grew else self.tangent)

    def __mul__(self, other: Value) -> "Dual":
        if isinstance(other, Dual):
            return Dual(self.value * other.value, self.tangent * other.value + self.value * other.tangent)
        return self._linear(lambda x: x * other)

    __radd__, __rmul__ = __add__, __mul__

    def __matmul__(self, other: Value) -> "Dual":
        if isinstance(other, Dual):
            return Dual(self.value @ other.value, self.tangent @ other.value + self.value @ other.tangent)
        return self._linear(lambda x: x @ other)

    def __rmatmul__(self, other: Value) -> "Dual":
        return self._linear(lambda x: other @ x)

    def __neg__(self) -> "Dual":
        return self._linear(lambda x: -x)

    def __sub__(self, other: Value) -> Value:
        return self + -other

    def __rsub__(self, other: Value) -> Value:
        return -self + other

    def __truediv__(self, other: Value) -> Value:
        return self * (1 / other) if isinstance(other, Dual) else self._linear(lambda x: x / other)

    def __rtruediv__(self, other: Value) -> Value:
        inverse = 1 / self.value
        return Dual(inverse, -self.tangent * inverse * inverse) * other

    def __pow__(self, exponent: int) -> Value:
        return integer_power(self, exponent)

    def __lt__(self, other: Value) -> Value:
        return self.value < primal(other)

    def __le__(self, other: Value) -> Value:
        return self.value <= primal(other)

    def __gt__(self, other: Value) -> Value:
        return self.value > primal(other)

    def __ge__(self, other: Value) -> Value:
        return self.value >= primal(other)

    def __getitem__(self, index: Any) -> "Dual":
        return self._linear(lambda x: x[index])

    def __len__(self) -> int:
        return len(self.value)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(np.shape(self.value))

    def reshape(self, *shape: Any) -> "Dual":
        return self._linear(lambda x: x.reshape(*shape))

    def swapaxes(self, first: int, second: int) -> "Dual":
        return self._linear(lambda x: x.swapaxes(first, second))

    def sum(self, axis: Any = None, keepdims: bool = False) -> "Dual":
        return self._linear(lambda x: x.sum(axis=axis, keepdims=keepdims))


def primal(x: Value) -> Value:
    return x.value if isinstance(x, Dual) else x


def tangent(x: Value) -> Value:
    return x.tangent if isinstance(x, Dual) else 0.0 if isinstance(x, float) else x * 0


@cache
def _slopes(function: Any, count: int) -> tuple[tuple[sympy.Symbol, ...], list[sympy.Expr]]:
    """In terms of the arguments and, last, the function's own value, which need not be computed twice."""
    *variables, value = sympy.symbols(f"x:{count + 1}", cls=sympy.Dummy, real=True)
    applied = function(*variables)
    return (*variables, value), [sympy.powsimp(sympy.diff(applied, x)).xreplace({applied: value}) for x in variables]


class DualOps(Ops):
    """Values that are not `Dual` are constants of the reading beneath."""

    def __init__(self, base: Ops) -> None:
        super().__init__(base.params)
        self.base, self.is_exact = base, base.is_exact

    def largest(self, x: Value) -> Value:
        return super().largest(x) if isinstance(x, Dual) else self.base.largest(x)

    def number(self, value: sympy.Expr) -> Value:
        return self.base.number(value)

    def const(self, value: Any) -> Value:
        return self.base.const(value)

    def array(self, table: Any) -> Value:
        return self.base.array(table)

    def _combine(self, part: sympy.Basic, visit: Callable[[sympy.Basic], Value]) -> Value:
        if part.is_Symbol:
            return self.base.const(part)
        return super()._combine(part, visit)

    def primitive(self, name: str, *args: Value) -> Value:
        value = self.base.primitive(name, *map(primal, args))
        if name != "where" or not any(isinstance(x, Dual) for x in args):
            return value
        slopes = (x.tangent if isinstance(x, Dual) else 0 for x in args[1:])
        return Dual(value, self.base.primitive(name, args[0], *slopes))

    def call(self, function: Any, *args: Value) -> Value:
        values = [primal(x) for x in args]
        result = self.base.call(function, *values)
        variables, slopes = _slopes(function, len(args))
        at = dict(zip(variables, [*values, result], strict=True))
        terms = [
            self.base.evaluate([slope], at)[0] * x.tangent
            for x, slope in zip(args, slopes, strict=True)
            if isinstance(x, Dual) and slope != 0
        ]
        return Dual(result, sum(terms[1:], terms[0])) if terms else result

    def iterate(
        self, condition: Callable[[T], Value], body: Callable[[T], T], state: T, limit: int = MAX_ITERATIONS
    ) -> T:
        """The loop beneath carries values and tangents side by side."""

        def apart(tree: T) -> tuple[T, T]:
            return map_tree(primal, tree), map_tree(lambda x: x if self.is_condition(x) else tangent(x), tree)

        def together(pair: tuple[T, T]) -> T:
            joined: T = map_tree(lambda x, v: x if self.is_condition(x) else Dual(x, v), *pair)
            return joined

        return together(
            self.base.iterate(
                lambda pair: condition(together(pair)), lambda pair: apart(body(together(pair))), apart(state), limit
            )
        )

    def stack(self, items: Sequence[Value]) -> Value:
        return Dual(*(self.base.stack([part(x) for x in items]) for part in (primal, tangent)))

    def concatenate(self, parts: Sequence[Value]) -> Value:
        return Dual(*(self.base.concatenate([part(x) for x in parts]) for part in (primal, tangent)))

    def unstack(self, x: Value) -> list[Value]:
        return list(map(Dual, self.base.unstack(primal(x)), self.base.unstack(tangent(x))))

    def mean_over_rows(self, total: Callable[[Value], T], table: Any, batch: Batch | None = None) -> T:
        def parts(rows: Value) -> tuple[Any, Any]:
            result = total(rows)
            return map_tree(primal, result), map_tree(tangent, result)

        mean: T = map_tree(Dual, *self.base.mean_over_rows(parts, table, batch))
        return mean


def directional(ops: Ops, function: Callable[[Ops, Value], Value], x: Value, direction: Value) -> Value:
    """The derivative of `function(ops, x)` along a direction."""
    return tangent(function(DualOps(ops), Dual(x, direction)))
