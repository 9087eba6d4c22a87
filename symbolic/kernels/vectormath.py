"""Elementary functions in plain arithmetic, because a call to the C library handles one lane at a time."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from symbolic.kernels.graph import Node, unsigned
from symbolic.readings.arrays import bits

# ln 2 in two parts; the first ends in zeros, so its small multiples are exact.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
# Adding this rounds to a whole number k, and leaves the exponent field of 2^k in the low bits.
_ROUNDER = 1.5 * 2.0**52 + 1023
# π/2 in four parts; the first three have 33 bits, so their multiples are exact up to the limit.
_HALF_PI = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487111665e-21, 8.4784276603689e-32)
_LARGEST_ANGLE = 1e6
_SMALLEST_NORMAL = 2.0**-1022


def _where(condition: Node, a: Any, b: Any) -> Node:
    return condition.graph.apply("where", condition, a, b)


def _clamp(x: Node, low: float, high: float) -> Node:
    x = _where(x < low, low, x)
    return _where(x > high, high, x)


def _polynomial(x: Node, coefficients: Sequence[float]) -> Any:
    total: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = coefficient + total * x
    return total


def _nearest_power_of_two(exponent: Node) -> tuple[Node, Node]:
    """The nearest whole number k, and 2^k."""
    rounded = _ROUNDER + exponent
    return rounded - _ROUNDER, exponent.graph.apply("bit_shl", rounded, bits(52))


def _exp_parts(x: Node) -> tuple[Node, Node, Node]:
    """(a, b, p) with e^x = a·b·(1 + p). Two powers of two reach both ends of the range of floats."""
    x = _clamp(x, -746, 710)
    k, _ = _nearest_power_of_two(x * (1 / math.log(2)))
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    half, a = _nearest_power_of_two(k * 0.5)
    _, b = _nearest_power_of_two(k - half)
    return a, b, r + r * r * _polynomial(r, [1 / math.factorial(n) for n in range(2, 14)])


def exp(x: Node) -> Any:
    a, b, p = _exp_parts(x)
    return (a + a * p) * b


def expm1(x: Node) -> Node:
    a, b, p = _exp_parts(x)
    scale = a * b
    return _where(x > 700, exp(x), (scale - 1) + scale * p)


def tanh(x: Node) -> Any:
    """With x = k·ln(2)/2 + r: the addition formula on a Padé approximant of tanh r, in one division."""
    minus, x = unsigned(x)
    x = _clamp(x, -20, 20)
    k, scale = _nearest_power_of_two(x * (2 / math.log(2)))
    r = x - k * (math.log(2) / 2)
    odd = r * _polynomial(r * r, [10395, 1260, 21])
    even = _polynomial(r * r, [10395, 4725, 210, 1])
    above, below = scale + 1, scale - 1
    result = (above * odd + below * even) / (below * odd + above * even)
    return -result if minus else result


def log(x: Node) -> Node:
    """With x = 2^k·m and m near 1: k·ln 2 + 2·atanh((m - 1)/(m + 1))."""
    apply = x.graph.apply
    tiny = x < _SMALLEST_NORMAL
    normal = _where(tiny, x * 2.0**54, x)
    k = apply("bit_or", apply("bit_lshr", normal, bits(52)), 2.0**52) - (2.0**52 + 1023)
    m = apply("bit_or", apply("bit_and", normal, bits(2**52 - 1)), 1.0)
    high = m > math.sqrt(2)
    k = k + _where(high, 1, 0) - _where(tiny, 54, 0)
    f = _where(high, m * 0.5, m) - 1
    s = f / (2 + f)
    tail = s * s * _polynomial(s * s, [2 / n for n in range(3, 23, 2)])
    result = (f - s * (f - tail) + k * _LN2_LOW) + k * _LN2_HIGH
    return _where(x > 0, _where(x < math.inf, result, x), _where(x >= 0, -math.inf, math.nan))


def log1p(x: Node) -> Node:
    total = x.graph.node("add", (x, x.graph.constant(1)))  # not fused: its rounding error is added back
    lost = (x - (total - 1)) / total
    return log(total) + _where(abs(lost) < 1, lost, 0)  # type: ignore[no-any-return]


def _sine(x: Node, quarter_turns: int) -> Node:
    """sin(x + quarter_turns·π/2). With x = k·π/2 + r, the low bits of k choose between ±sin r and ±cos r."""
    apply, rounder = x.graph.apply, 1.5 * 2.0**52
    rounded = rounder + x * (2 / math.pi)
    k, r = rounded - rounder, x
    for part in _HALF_PI:
        r = r - k * part
    sine = r + r * (r * r) * _polynomial(r * r, [(-1) ** n / math.factorial(2 * n + 1) for n in range(1, 9)])
    cosine = _polynomial(r * r, [(-1) ** n / math.factorial(2 * n) for n in range(9)])
    parity, sign = (
        apply("bit_or", apply("bit_and", apply("bit_shl", rounded + quarter_turns, bits(shift)), -0.0), 1.0)
        for shift in (63, 62)
    )
    return sign * _where(parity < 0, cosine, sine)  # type: ignore[no-any-return]


def _unless_huge(name: str, x: Node, value: Node) -> Node:
    """The C library takes over for huge angles, in a loop of one turn that is skipped if no lane has one."""
    graph, huge = x.graph, abs(x) > _LARGEST_ANGLE
    start = [huge, _where(huge, x, value)]
    region = graph.region(start, lambda old: [old[0], _where(old[0], graph.apply(name, old[1]), old[1])])
    return graph.enter("loop", region, start, start, 1)[1]


def sin(x: Node) -> Node:
    return _unless_huge("sin", x, _sine(x, 0))


def cos(x: Node) -> Node:
    return _unless_huge("cos", x, _sine(x, 1))


INLINED: dict[str, Callable[[Node], Node]] = {f.__name__: f for f in (exp, expm1, tanh, log, log1p, sin, cos)}
