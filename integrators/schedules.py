"""Step sizes that change with the step. Each is a SymPy expression in `k`, which counts steps from 0.

Pass one as `dt=`. Any expression in `k` serves as well, and its other symbols become parameters.
"""

import sympy

from integrators.contract import Setting

k = sympy.Symbol("k", integer=True, nonnegative=True)


def _part(steps: Setting, shift: int = 0) -> sympy.Expr:
    if sympy.S(steps).is_positive is False:
        raise ValueError(f"A schedule's number of steps is {steps}; give a positive one.")
    return (k + shift) / steps


def step(dt: Setting, every: Setting, factor: Setting = 0.1) -> sympy.Expr:
    """Multiplied by `factor` every so many steps."""
    return dt * factor ** sympy.floor(_part(every) + sympy.Rational(1, 2) / every)  # the half guards against rounding


def linear(dt: Setting, steps: Setting, end: Setting = 0) -> sympy.Expr:
    """A straight line to `end`, where it stays."""
    return end + (dt - end) * sympy.Max(0, 1 - _part(steps))


def inverse(dt: Setting, rate: Setting = 1) -> sympy.Expr:
    """dt / (1 + rate·k)."""
    return dt / (1 + rate * k)


def power(dt: Setting, exponent: Setting = 0.5, rate: Setting = 1) -> sympy.Expr:
    """dt / (1 + rate·k)^exponent."""
    return dt * (1 + rate * k) ** -exponent


def exponential(dt: Setting, factor: Setting) -> sympy.Expr:
    """dt·factor^k."""
    return dt * factor**k


def cosine(dt: Setting, steps: Setting, end: Setting = 0) -> sympy.Expr:
    """Half a cosine wave down to `end`, where it stays."""
    return end + (dt - end) * sympy.cos(sympy.pi / 2 * sympy.Min(1, _part(steps))) ** 2


def warmup(dt: Setting, steps: Setting) -> sympy.Expr:
    """A straight rise over `steps` steps to `dt`, which may itself be a schedule."""
    return dt * sympy.Min(1, _part(steps, shift=1))
