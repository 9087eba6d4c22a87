"""The interval reading: bounds that hold despite rounding, for many boxes at once.

Arithmetic is IEEE's, widened by one float each way. The exponential is a Taylor polynomial with a bound on its
error, and every other function comes from FLINT. Nothing rests on the accuracy of a C library.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import flint
import numpy as np
import sympy

from symbolic.formulas import functions as f
from symbolic.readings.ops import Ops, Value, integer_power
from symbolic.readings.precise import BITS, ball

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # k·high is exact
# Horner's rule on 15 terms with |r| < 0.35 is off by under 30·e^0.7 roundings; the reduction adds two.
_EXP_ERROR = 1e-14


class Interval:
    """Arrays of lower and upper ends. A NaN, as from 0·∞, becomes the whole line."""

    __slots__ = ("high", "low")
    __array_ufunc__ = None

    def __init__(self, low: Any, high: Any = None) -> None:
        self.low, self.high = low, low if high is None else high

    @classmethod
    def around(cls, low: Any, high: Any) -> "Interval":
        """From ends that have been rounded to nearest."""
        low, high = low - (abs(low) * 2.0**-52 + 5e-324), high + (abs(high) * 2.0**-52 + 5e-324)
        return cls(np.fmax(low, -np.inf), np.fmin(high, np.inf))

    def __add__(self, other: Any) -> "Interval":
        other = _interval(other)
        return Interval.around(self.low + other.low, self.high + other.high)

    def __mul__(self, other: Any) -> "Interval":
        other = _interval(other)
        a, b, c, d = self.low * other.low, self.low * other.high, self.high * other.low, self.high * other.high
        low, high = np.minimum(np.minimum(a, b), np.minimum(c, d)), np.maximum(np.maximum(a, b), np.maximum(c, d))
        if other is self:
            low = np.where(self.holds_zero, 0, np.minimum(a, d))
        product = Interval.around(low, high)
        # Underflow must not lose a sign.
        product.low = np.where(
            (other is self) | ((self.low >= 0) & (other.low >= 0)), np.fmax(product.low, 0), product.low
        )
        return product

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Interval":
        return Interval(-self.high, -self.low)

    def __sub__(self, other: Any) -> "Interval":
        return self + -_interval(other)

    def __rsub__(self, other: Any) -> "Interval":
        return -self + _interval(other)

    def __rtruediv__(self, other: Any) -> "Interval":
        low = np.where((self.low >= 0) | (self.high < 0), np.divide(1, self.high), -np.inf)
        high = np.where((self.low > 0) | (self.high <= 0), np.divide(1, self.low), np.inf)
        return Interval.around(low, high) * _interval(other)

    def __getitem__(self, index: Any) -> "Interval":
        return Interval(self.low[index], self.high[index])

    @property
    def holds_zero(self) -> Any:
        return (self.low <= 0) & (self.high >= 0)

    @property
    def middle(self) -> Any:
        return self.low / 2 + self.high / 2

    @property
    def magnitude(self) -> "Interval":
        far = np.maximum(abs(self.low), abs(self.high))
        return Interval(np.where(self.holds_zero, 0, np.minimum(abs(self.low), abs(self.high))), far)

    def sum(self, axis: int) -> "Interval":
        first, *rest = map(Interval, np.moveaxis(self.low, axis, 0), np.moveaxis(self.high, axis, 0))
        return sum(rest, first)


def _interval(x: Any) -> Interval:
    return x if isinstance(x, Interval) else Interval(np.asarray(x, dtype=np.float64))


def _ends(value: Any) -> tuple[float, float]:
    return (float(value.lower()), float(value.upper())) if value.is_finite() else (-math.inf, math.inf)


@lru_cache(maxsize=4096)
def _constant(value: sympy.Expr) -> Interval:
    if value.is_Rational and sympy.Rational(float(value)) == value:
        return Interval(np.float64(float(value)))
    with flint.ctx.workprec(BITS):
        return Interval.around(*map(np.float64, _ends(ball(value))))


def _by_flint(name: str) -> Callable[[Any], Interval]:
    def at(x: Any) -> Interval:
        points, places = np.unique(x, return_inverse=True)
        ends = np.array([_ends(getattr(flint.arb(point), name)()) for point in points.tolist()]).reshape(-1, 2)
        return Interval.around(*np.moveaxis(ends[places], -1, 0))

    return at


def _exp(x: Any) -> Interval:
    inside = np.clip(x, -700, 700)
    k = np.rint(inside / math.log(2))
    r = inside - k * _LN2_HIGH - k * _LN2_LOW
    value = np.ldexp(np.polyval([1 / math.factorial(n) for n in range(14, -1, -1)], r), k.astype(int))
    return Interval(
        np.where(x < -700, 0, value * (1 - _EXP_ERROR)), np.where(x > 700, np.inf, value * (1 + _EXP_ERROR))
    )


def _logistic(x: Any) -> Interval:
    value = 1 / (1 + _exp(-x))
    return Interval(np.fmax(value.low, 0), value.high)


class Bell(f.Special):
    """logistic(x)·logistic(-x). As one function it is bounded far more tightly than as a product."""


def _softplus(x: Any) -> Interval:
    small = _exp(-abs(x))
    return Interval(_by_flint("log1p")(small.low).low, _by_flint("log1p")(small.high).high) + Interval(np.maximum(x, 0))


# Each function at single points, and the range of its argument. They only rise.
_RISING: dict[Any, tuple[Callable[[Any], Interval], float, float]] = {
    **{
        function: (at, -math.inf, math.inf)
        for function, at in ((sympy.exp, _exp), (f.Logistic, _logistic), (f.Softplus, _softplus))
    },
    **{
        function: (_by_flint(name), low, high)
        for function, name, low, high in (
            *((getattr(sympy, name), name, -math.inf, math.inf) for name in ("tanh", "sinh", "asinh", "atan", "erf")),
            (f.Expm1, "expm1", -math.inf, math.inf),
            (sympy.log, "log", 0, math.inf),
            (sympy.sqrt, "sqrt", 0, math.inf),
            (f.Log1p, "log1p", -1, math.inf),
            (sympy.acosh, "acosh", 1, math.inf),
            (sympy.asin, "asin", -1, 1),
            (sympy.atanh, "atanh", -1, 1),
        )
    },
}


def _sine(x: Interval) -> Interval:
    turns = (x * _constant(1 / (2 * sympy.pi)) for _ in range(2))
    crest, trough = (np.floor((t - part).high) >= (t - part).low for t, part in zip(turns, (0.25, 0.75), strict=True))
    left, right = _by_flint("sin")(x.low), _by_flint("sin")(x.high)
    return Interval(
        np.where(trough, -1, np.minimum(left.low, right.low)), np.where(crest, 1, np.maximum(left.high, right.high))
    )


class IntervalOps(Ops):
    """Evaluates smooth formulas. `undefined` marks the boxes that lie wholly outside a function's domain,
    and `singular` those that touch its edge, a pole or a jump."""

    def __init__(self) -> None:
        super().__init__()
        self.undefined: Any = False
        self.singular: Any = False

    def number(self, value: sympy.Expr) -> Value:
        return _constant(value)

    def primitive(self, name: str, *args: Value) -> Value:
        raise NotImplementedError(name)

    def call(self, function: Any, *args: Value) -> Value:
        x = args[0]
        if function in _RISING:
            at, low, high = _RISING[function]
            if low > -math.inf:
                self.undefined |= (x.high < low) | (x.low > high)
                self.singular |= (x.low <= low) | (x.high >= high)
            return Interval(at(np.clip(x.low, low, high)).low, at(np.clip(x.high, low, high)).high)
        match function:
            case f.Bracket:
                return x
            case sympy.sin | sympy.cos:
                return _sine(x + _constant(sympy.pi / 2) if function is sympy.cos else x)
            case sympy.tan:
                return self.call(sympy.sin, x) * self._inverse(self.call(sympy.cos, x))
            case sympy.atan2:
                return self._angle(*args)
            case sympy.acos:
                return _constant(sympy.pi / 2) - self.call(sympy.asin, x)
            case sympy.Pow:
                return self.exp(args[1] * self.log(x))
            case sympy.erfc:
                return Interval(_by_flint("erfc")(x.high).low, _by_flint("erfc")(x.low).high)
            case sympy.cosh | f.LogCosh:
                value = Interval(_by_flint("cosh")(x.magnitude.low).low, _by_flint("cosh")(x.magnitude.high).high)
                return value if function is sympy.cosh else self.log(value)
        if function is Bell:
            near, far = x.magnitude.low, x.magnitude.high
            return Interval((_logistic(far) * _logistic(-far)).low, (_logistic(near) * _logistic(-near)).high)
        raise NotImplementedError(function)

    def _angle(self, y: Interval, x: Interval) -> Interval:
        """atan2, which jumps across the negative x axis."""
        on_cut = y.holds_zero & (x.low <= 0)
        self.singular |= on_cut
        quarter, steep = _constant(sympy.pi / 2), self.call(sympy.atan, x * (1 / y))
        sides = [on_cut, y.low > 0, y.high < 0]
        *angles, right = Interval(-4.0, 4.0), quarter - steep, -quarter - steep, self.call(sympy.atan, y * (1 / x))
        return Interval(
            np.select(sides, [angle.low for angle in angles], right.low),
            np.select(sides, [angle.high for angle in angles], right.high),
        )

    def _inverse(self, x: Interval) -> Interval:
        self.singular |= x.holds_zero
        return 1 / x

    def _combine(self, part: sympy.Basic, visit: Callable[[sympy.Basic], Value]) -> Value:
        if not (part.is_Pow and part.exp.is_Integer and part.free_symbols):
            return super()._combine(part, visit)
        base = visit(part.base)
        if part.exp % 2:  # it only rises, but squaring would treat its factors as unrelated
            power = Interval(
                *(
                    getattr(integer_power(Interval(getattr(base, end)), abs(int(part.exp))), end)
                    for end in ("low", "high")
                )
            )
        else:
            power = integer_power(base.magnitude, abs(int(part.exp)))
        return self._inverse(power) if part.exp < 0 else power
