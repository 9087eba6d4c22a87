"""Polynomial systems by Gröbner bases: split into pieces, and solved exactly where a piece is finite."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import flint
import sympy
from sympy.polys.groebnertools import groebner

from dynamics.algebra.budget import Undecided
from dynamics.algebra.roots import BITS, Root, decimal, fraction, rational, real_roots

Polynomial = Any  # an element of a SymPy polynomial ring
Monomial = tuple[int, ...]

MAX_SOLUTIONS = 250  # complex ones, of one piece; FLINT's work on more could not be interrupted


@dataclass(frozen=True)
class Piece:
    """The zeros of `equations`, whose Gröbner basis is `basis`."""

    ring: Any
    equations: tuple[Polynomial, ...]
    basis: tuple[Polynomial, ...]

    @classmethod
    def of(cls, ring: Any, equations: Iterable[Polynomial]) -> "Piece":
        kept = tuple(dict.fromkeys(p.monic() for p in equations if p))
        return cls(ring, kept, tuple(groebner(list(kept), ring)))

    @property
    def is_empty(self) -> bool:
        return any(p.is_ground for p in self.basis)

    def reduce(self, polynomial: Polynomial) -> Polynomial:
        return polynomial.rem(list(self.basis)) if self.basis else polynomial

    @cached_property
    def free(self) -> tuple[int, ...]:
        """A largest set of variables that the equations leave independent. Its size is the dimension."""
        supports = [{i for i, power in enumerate(p.LM) if power} for p in self.basis]
        open_ = [i for i in range(self.ring.ngens) if {i} not in supports]
        subsets = (chosen for size in range(len(open_), -1, -1) for chosen in itertools.combinations(open_[::-1], size))
        return next(chosen for chosen in subsets if not any(support <= set(chosen) for support in supports))


@lru_cache(maxsize=1024)
def _factors(polynomial: Polynomial) -> tuple[Polynomial, ...]:
    if max(map(sum, polynomial)) <= 1:
        return () if polynomial.is_ground else (polynomial.monic(),)
    return tuple(factor.monic() for factor, _ in polynomial.factor_list()[1] if not factor.is_ground)


def split(ring: Any, equations: Iterable[Polynomial], never_zero: Sequence[Polynomial] = ()) -> list[Piece]:
    """Pieces that together hold every solution, found by branching wherever an equation factors."""
    ignored = {p.monic() for p in never_zero}
    pending, seen, pieces = [tuple(dict.fromkeys(p.monic() for p in equations if p))], set(), []
    while pending:
        system = pending.pop()
        if frozenset(system) in seen:
            continue
        seen.add(frozenset(system))
        piece = None
        branching = next((p for p in system if _factors(p) != (p,) or p in ignored), None)
        if branching is None:
            piece = Piece.of(ring, system)
            branching = next((p for p in piece.basis if _factors(p) != (p,) or p in ignored), None)
        if branching is not None:
            rest = tuple(p for p in system if p != branching)
            pending += [tuple(dict.fromkeys((*rest, f))) for f in _factors(branching) if f not in ignored]
        elif piece is not None:
            pieces.append(piece)
    pieces = list({piece.basis: piece for piece in pieces}.values())
    wide = [piece for piece in pieces if piece.free]
    return [p for p in pieces if not any(q is not p and not any(map(p.reduce, q.basis)) for q in wide)]


@dataclass(frozen=True)
class Solution:
    """A real point whose coordinates are polynomials in one algebraic number."""

    root: Root
    coordinates: tuple[Any, ...]

    def element(self, polynomial: Polynomial) -> Any:
        """The polynomial's value here, as a reduced polynomial in `root`: zero just if the value is."""
        modulus, total = flint.fmpq_poly(self.root.polynomial), flint.fmpq_poly()
        for monomial, coefficient in polynomial.terms():
            powers = (x**power % modulus for x, power in zip(self.coordinates, monomial, strict=False) if power)
            total += math.prod(powers, start=flint.fmpq_poly([fraction(coefficient)])) % modulus
        return total

    def _ball(self, element: Any) -> Any:
        """Precise, although the element's large coefficients cancel."""
        bits = BITS + 2 * element.numer().height_bits() + 8 * element.degree()
        root = _refined(str(self.root.polynomial.coeffs()), 1 << bits.bit_length())[self.root.index]
        with flint.ctx.workprec(bits):
            return flint.arb_poly(element.coeffs())(root.ball)

    def exact(self, polynomial: Polynomial) -> sympy.Expr:
        element = self.element(polynomial)
        if element.degree() < 1:
            return rational(element[0])
        modulus = flint.fmpq_poly(self.root.polynomial)
        size = modulus.degree()
        images = [element * flint.fmpq_poly([0] * power + [1]) % modulus for power in range(size)]
        conjugates = real_roots(flint.fmpq_mat([[image[i] for i in range(size)] for image in images]).charpoly())
        ball = self._ball(element)
        matches = [root for root in conjugates if root.ball.overlaps(ball)]
        if len(matches) != 1:
            raise Undecided("two roots are too close to tell apart")
        return matches[0].exact

    def value(self, polynomial: Polynomial) -> sympy.Expr:
        """Exact where that takes one square root at most, else to many digits."""
        element = self.element(polynomial)
        simple = element.degree() < 1 or self.root.polynomial.degree() <= 2
        return self.exact(polynomial) if simple else decimal(self._ball(element))

    def rank(self, matrix: Sequence[Sequence[Polynomial]]) -> int:
        modulus, rank = flint.fmpq_poly(self.root.polynomial), 0
        rows = [[self.element(entry) for entry in row] for row in matrix]
        for column in range(len(matrix[0])):
            if pivot := next((row for row in rows if row[column]), None):
                rank, inverse = rank + 1, pivot[column].xgcd(modulus)[1]
                rows = [
                    [(a - b * (row[column] * inverse % modulus)) % modulus for a, b in zip(row, pivot, strict=True)]
                    for row in rows
                    if row is not pivot
                ]
        return rank


@lru_cache(maxsize=64)
def _refined(coefficients: str, bits: int) -> list[Root]:
    return real_roots(flint.fmpq_poly([int(c) for c in coefficients.strip("[]").split(",")]), bits)


def real_solutions(piece: Piece) -> list[Solution]:
    """All the real points of a finite piece.

    Multiplying by a variable is a linear map on the finite quotient ring. Once the roots are simple, a
    random combination u of the variables takes distinct values, and each variable is a polynomial in u.
    """
    if piece.is_empty:
        return []
    matrices = _multiplications(piece)
    size = matrices[0].nrows()
    for attempt in range(1, 20):
        mixture = sum((m * (attempt**i + i) for i, m in enumerate(matrices[1:], 1)), matrices[0])
        polynomial = mixture.charpoly()
        if polynomial.gcd(polynomial.derivative()).degree() == 0:
            break
        if attempt == 2 and (simple := _with_simple_roots(piece, matrices)) is not piece:
            return real_solutions(simple)
    else:
        raise Undecided("no combination of the weights separates the solutions")
    one = flint.fmpq_mat(size, 1, [1] + [0] * (size - 1))
    powers = itertools.accumulate(range(size - 1), lambda column, _: mixture * column, initial=one)
    krylov = flint.fmpq_mat([column.entries() for column in powers]).transpose()
    coordinates = [flint.fmpq_poly(krylov.solve(matrix * one).entries()) for matrix in matrices]
    return [
        Solution(root, tuple(x % flint.fmpq_poly(root.polynomial) for x in coordinates))
        for root in real_roots(polynomial)
    ]


def _multiplications(piece: Piece) -> list[Any]:
    ring, leading = piece.ring, [p.LM for p in piece.basis]
    monomials: list[Monomial] = [ring.zero_monom]
    for monomial in monomials:
        for variable in ring.gens:
            grown = ring.monomial_mul(monomial, variable.LM)
            if grown not in monomials and not any(ring.monomial_div(grown, lead) is not None for lead in leading):
                monomials.append(grown)
        if len(monomials) > MAX_SOLUTIONS:
            raise Undecided(f"it has more than {MAX_SOLUTIONS} complex solutions")
    images = [[piece.reduce(variable.mul_monom(monomial)) for monomial in monomials] for variable in ring.gens]
    return [flint.fmpq_mat([[fraction(p.get(row, 0)) for p in columns] for row in monomials]) for columns in images]


def _with_simple_roots(piece: Piece, matrices: Sequence[Any]) -> Piece:
    """The radical: add each variable's square-free polynomial (Seidenberg's lemma)."""
    ring, added = piece.ring, []
    for variable, matrix in zip(ring.gens, matrices, strict=True):
        polynomial = matrix.charpoly()
        simple = polynomial // polynomial.gcd(polynomial.derivative())
        added.append(
            piece.reduce(sum((ring(rational(c)) * variable**k for k, c in enumerate(simple.coeffs())), ring.zero))
        )
    return Piece.of(ring, [*piece.basis, *added]) if any(added) else piece
