"""When a polynomial has all its roots inside the unit circle. Coefficients come leading one first."""

from collections.abc import Sequence

import sympy

_S = sympy.Dummy("s")


def roots_inside(coefficients: Sequence[sympy.Expr]) -> bool:
    """The Schur-Cohn test, exact on rational numbers."""
    while len(coefficients) > 1:
        if not all(c.is_finite for c in coefficients) or abs(coefficients[-1]) >= abs(coefficients[0]):
            return False
        ratio = coefficients[-1] / coefficients[0]
        coefficients = [a - ratio * b for a, b in zip(coefficients[:-1], coefficients[:0:-1], strict=True)]
    return True


def crossings(coefficients: Sequence[sympy.Expr]) -> list[sympy.Expr]:
    """Expressions that are zero when a root is +1, is -1, or is one of a complex pair on the circle."""
    degree = len(coefficients) - 1
    found = [sympy.cancel(sympy.Add(*(c * z ** (degree - k) for k, c in enumerate(coefficients)))) for z in (1, -1)]
    if degree == 2:
        found.append(sympy.cancel(coefficients[0] - coefficients[2]))
    elif degree > 2:
        # z = (1 + s)/(1 - s) takes the circle to the imaginary axis, where even and odd parts share a root.
        mapped = sympy.Add(*(c * (1 + _S) ** (degree - k) * (1 - _S) ** k for k, c in enumerate(coefficients)))
        rising = sympy.Poly(sympy.numer(sympy.together(mapped)), _S).all_coeffs()[::-1]
        even, odd = (sympy.Add(*(c * _S**k for k, c in enumerate(rising[first::2]))) for first in (0, 1))
        found.append(sympy.resultant(even, odd, _S))
    return found
