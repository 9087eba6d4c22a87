"""Eigenvalues of a symmetric SymPy matrix: in closed form where there is a short one."""

from collections.abc import Sequence

import flint
import mpmath
import sympy

from dynamics.algebra.budget import Undecided
from dynamics.algebra.roots import DIGITS, fraction, real_roots

_Z = sympy.Dummy("z")
_LARGEST_EXACT = 40


def eigenvalues(matrix: sympy.Matrix, rank: int | None = None) -> tuple[sympy.Expr, ...]:
    """Ascending, or for formulas zeros first. A known `rank` says how many decimals are really zero."""
    if matrix.free_symbols:
        return roots_of(matrix.charpoly(_Z).all_coeffs())
    if matrix.rows <= _LARGEST_EXACT and all(entry.is_Rational for entry in matrix):
        polynomial = flint.fmpq_mat(matrix.rows, matrix.rows, [fraction(entry) for entry in matrix]).charpoly()
        return tuple(root.handy for root in real_roots(polynomial) for _ in range(root.multiplicity))
    if matrix.is_diagonal() and not matrix.has(sympy.Float):
        return tuple(sorted(matrix.diagonal(), key=lambda value: value.evalf(30)))
    if matrix.rows == 2 and not matrix.has(sympy.Float, sympy.Function):
        return tuple(sorted(roots_of(matrix.charpoly(_Z).all_coeffs()), key=lambda value: value.evalf(30)))
    context = mpmath.mp.clone()
    context.dps = DIGITS
    values = list(context.eigsy(context.matrix(matrix.evalf(DIGITS).tolist()), eigvals_only=True))
    sizes = sorted(map(abs, values))
    zero = sizes[-1] * context.mpf(10) ** (20 - DIGITS) if rank is None else ([0, *sizes])[len(sizes) - rank]
    return tuple(sympy.S.Zero if abs(value) <= zero else sympy.Float(str(value), 30) for value in values)


def roots_of(coefficients: Sequence[sympy.Expr]) -> tuple[sympy.Expr, ...]:
    """The roots of a polynomial that factors into linear and quadratic parts. Leading coefficient first."""
    polynomial = sympy.Add(*(sympy.cancel(c) * _Z**power for power, c in enumerate(reversed(coefficients))))
    found = []
    for factor in sympy.Mul.make_args(sympy.factor(sympy.numer(sympy.together(polynomial)))):
        base, multiplicity = factor.as_base_exp()
        degree = sympy.degree(base, _Z) if base.has(_Z) else 0
        if degree > 2:
            raise Undecided("the eigenvalues have no short closed form")
        for root, repeats in sympy.roots(base, _Z).items() if degree else ():
            found += [sympy.factor_terms(root) if root.free_symbols else sympy.expand(root)] * (repeats * multiplicity)
    return tuple(sorted(found, key=lambda root: (root != 0, sympy.default_sort_key(root))))


def symmetric_functions(values: Sequence[sympy.Expr]) -> list[sympy.Expr]:
    """Their sum, the sum of their products in pairs, and so on. Real values are positive just if these are."""
    product = sympy.expand(sympy.Mul(*(_Z + value for value in values)))
    return [sympy.cancel(product.coeff(_Z, power)) for power in reversed(range(len(values)))]
