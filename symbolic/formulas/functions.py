"""Functions that SymPy lacks, or differentiates in a way that training does not.

Each gives its slope, its `plain` spelling in ordinary SymPy (all that users ever see), and how to
`compute` it without overflow. Slopes at a kink are PyTorch's, and a jump has slope zero.
"""

from typing import Any

import sympy

Value = Any


class Special(sympy.Function):  # type: ignore[misc]
    is_real = True

    def plain(self) -> sympy.Expr:
        raise NotImplementedError

    @staticmethod
    def compute(ops: Any, *args: Value) -> Value:
        raise NotImplementedError

    def kink(self) -> sympy.Expr | None:
        """An expression that is zero where this function is not smooth."""
        return None


def plain(expression: Any) -> Any:
    """The same expression in ordinary SymPy functions."""
    return expression.replace(lambda part: isinstance(part, Special), lambda part: part.plain())


class Bracket(Special):
    """Its argument. It keeps SymPy from multiplying c·(a - b) out into terms that cancel."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.S.One

    def plain(self) -> sympy.Expr:
        return self.args[0]

    @staticmethod
    def compute(ops: Any, *args: Value) -> Value:
        return args[0]


class Logistic(Special):
    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return self * Logistic(-self.args[0])

    def plain(self) -> sympy.Expr:
        return 1 / (1 + sympy.exp(-self.args[0]))

    @staticmethod
    def compute(ops: Any, *args: Value) -> Value:
        small = ops.exp(-ops.abs(args[0]))
        return ops.where(ops.less(args[0], 0), small, 1) * (1 / (1 + small))


class Softplus(Special):
    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return Logistic(self.args[0])

    def plain(self) -> sympy.Expr:
        return sympy.log(1 + sympy.exp(self.args[0]))

    @staticmethod
    def compute(ops: Any, *args: Value) -> Value:
        return ops.maximum(args[0], 0) + ops.call(Log1p, ops.exp(-ops.abs(args[0])))


class LogCosh(Special):
    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.tanh(self.args[0])

    def plain(self) -> sympy.Expr:
        return sympy.log(sympy.cosh(self.args[0]))

    @staticmethod
    def compute(ops: Any, *args: Value) -> Value:
        size = ops.abs(args[0])
        grown = ops.call(Expm1, size)
        near = ops.call(Log1p, grown * grown / (2 * grown + 2))
        return ops.where(ops.less(size, 20), near, size - ops.const(sympy.log(2)))


class Expm1(Special):
    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.exp(self.args[0])

    def plain(self) -> sympy.Expr:
        return sympy.exp(self.args[0]) - 1

    @staticmethod
    def compute(ops: Any, *args: Value) -> Value:
        return ops.primitive("expm1", *args)


class Log1p(Special):
    is_real = None  # type: ignore[assignment]

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return 1 / (1 + self.args[0])

    def plain(self) -> sympy.Expr:
        return sympy.log(1 + self.args[0])

    @staticmethod
    def compute(ops: Any, *args: Value) -> Value:
        return ops.primitive("log1p", *args)


class Jump(Special):
    """Jump(x, v) is 0 below zero, 1 above, and v at zero."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.S.Zero

    def plain(self) -> sympy.Expr:
        return sympy.Heaviside(*self.args)

    @staticmethod
    def compute(ops: Any, *args: Value) -> Value:
        x, at_zero = args
        return ops.where(ops.less(0, x), 1, ops.where(ops.less(x, 0), 0, at_zero))

    def kink(self) -> sympy.Expr:
        return self.args[0]


class Sign(Jump):
    def plain(self) -> sympy.Expr:
        return sympy.sign(self.args[0])

    @staticmethod
    def compute(ops: Any, *args: Value) -> Value:
        return ops.where(ops.less(0, args[0]), 1, ops.where(ops.less(args[0], 0), -1, 0))


class Floor(Jump):
    def plain(self) -> sympy.Expr:
        return sympy.floor(self.args[0])

    @staticmethod
    def compute(ops: Any, *args: Value) -> Value:
        return ops.primitive("floor", *args)

    def kink(self) -> sympy.Expr:
        return sympy.sin(sympy.pi * self.args[0])


class Magnitude(Special):
    is_nonnegative = True

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return Sign(self.args[0])

    def plain(self) -> sympy.Expr:
        return sympy.Abs(self.args[0])

    @staticmethod
    def compute(ops: Any, *args: Value) -> Value:
        return ops.primitive("abs", *args)

    def kink(self) -> sympy.Expr:
        return self.args[0]


class Maximum(Special):
    """Maximum(a, b, share): in a tie, `share` of the slope goes to a and the rest to b."""

    direction = 1

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        lead, share = self.direction * self.kink(), self.args[2]
        return Jump(lead, share) if argindex == 1 else Jump(-lead, 1 - share)

    def plain(self) -> sympy.Expr:
        return sympy.Max(*self.args[:2])

    @staticmethod
    def compute(ops: Any, *args: Value) -> Value:
        return ops.maximum(*args[:2])

    def kink(self) -> sympy.Expr:
        return self.args[0] - self.args[1]


class Minimum(Maximum):
    direction = -1

    def plain(self) -> sympy.Expr:
        return sympy.Min(*self.args[:2])

    @staticmethod
    def compute(ops: Any, *args: Value) -> Value:
        return ops.minimum(*args[:2])


# The SymPy functions that every reading evaluates directly, by their names in C.
PRIMITIVES = {
    function: function.__name__
    for function in (
        *(sympy.exp, sympy.log, sympy.erf, sympy.erfc),
        *(sympy.sin, sympy.cos, sympy.tan, sympy.asin, sympy.acos, sympy.atan, sympy.atan2),
        *(sympy.sinh, sympy.cosh, sympy.tanh, sympy.asinh, sympy.acosh, sympy.atanh),
    )
} | {sympy.Pow: "pow", sympy.sqrt: "sqrt"}
