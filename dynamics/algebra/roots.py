"""Real roots of rational polynomials: isolated by FLINT, and named exactly for SymPy."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import flint
import sympy

BITS = 400
DIGITS = 90
_X = sympy.Symbol("x")
# Past these, SymPy takes long over a root that it is asked to evaluate or compare.
_HANDY_DEGREE, _HANDY_BITS = 12, 100


def fraction(number: Any) -> Any:
    return flint.fmpq(int(number.numerator), int(number.denominator))


def rational(number: Any) -> sympy.Rational:
    return sympy.Rational(int(number.numerator), int(number.denominator))


def as_flint(expression: sympy.Expr, variable: sympy.Symbol) -> Any:
    return flint.fmpq_poly([fraction(c) for c in reversed(sympy.Poly(expression, variable).all_coeffs())])


def decimal(ball: Any) -> sympy.Float:
    mantissa, exponent = ball.mid().man_exp()
    return sympy.Float(sympy.Integer(int(mantissa)) * sympy.Integer(2) ** int(exponent), DIGITS)


@dataclass(frozen=True, eq=False)
class Root:
    """The `index`-th real root, from the left, of an irreducible integer polynomial."""

    polynomial: Any
    index: int
    ball: Any
    multiplicity: int = 1

    @cached_property
    def exact(self) -> sympy.Expr:
        coefficients = [int(c) for c in reversed(self.polynomial.coeffs())]
        if len(coefficients) == 2:
            return sympy.Rational(-coefficients[1], coefficients[0])
        if len(coefficients) == 3:
            a, b, c = coefficients
            return (-b + (2 * self.index - 1) * sympy.sign(a) * sympy.sqrt(b * b - 4 * a * c)) / (2 * a)
        return sympy.rootof(sympy.Poly(coefficients, _X), self.index)

    @cached_property
    def decimal(self) -> sympy.Float:
        return decimal(self.ball)

    @property
    def handy(self) -> sympy.Expr:
        """Exact if that is quick to work with, else 30 certified digits."""
        degree = self.polynomial.degree()
        small = degree <= _HANDY_DEGREE and self.polynomial.height_bits() <= _HANDY_BITS
        return self.exact if degree == 1 or small else sympy.Float(self.decimal, 30)


def real_roots(polynomial: Any, bits: int = BITS) -> list[Root]:
    """The distinct real roots of a FLINT polynomial, from left to right."""
    found = []
    with flint.ctx.workprec(bits):
        for factor, multiplicity in polynomial.numer().factor()[1]:
            balls = sorted((root.real for root, _ in factor.complex_roots() if root.imag == 0), key=flint.arb.mid)
            found += [Root(factor, index, ball, multiplicity) for index, ball in enumerate(balls)]
    return sorted(found, key=lambda root: root.ball.mid())
