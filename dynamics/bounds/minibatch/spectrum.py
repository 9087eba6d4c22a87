"""The multipliers of a minibatch operator, and the step sizes that keep them inside the unit circle."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from dynamics.algebra import cells
from dynamics.algebra.budget import Undecided, within
from dynamics.bounds.unit_circle import crossings, roots_inside
from dynamics.results import dt

SECONDS = 5.0
_REACH = 1e4  # how far past 1/curvature the search for a bound goes


@dataclass(frozen=True)
class Spectrum:
    """`numeric` and `exact` are the same operator on floats and on formulas; either may be None."""

    numeric: Any
    exact: Any
    curvatures: Sequence[sympy.Expr]
    neutral: int
    is_moment: bool  # then the largest multiplier is real and positive

    @cached_property
    def _factors(self) -> list[tuple[list[sympy.Expr], int]]:
        if self.exact is None:
            raise Undecided("the multipliers are known only as numbers")
        matrix = sympy.Matrix(self.exact.matrix(dt)).to_DM()
        if not (matrix.domain.is_Composite and (matrix.domain.dom.is_QQ or matrix.domain.dom.is_ZZ)) or not all(
            x.is_Symbol for x in matrix.domain.symbols
        ):
            raise Undecided("the Hessians are not rational")
        return [
            ([sympy.cancel(matrix.domain.to_sympy(c) / matrix.domain.to_sympy(factor[0])) for c in factor], power)
            for factor, power in matrix.charpoly_factor_list()
        ]

    def solve_for(self, variable: sympy.Symbol, positive: Sequence[sympy.Expr] = ()) -> list[cells.Case]:
        def holds(point: cells.Point) -> bool:
            return cells.all_positive(positive)(point) and all(
                roots_inside([c.xreplace(point) for c in f]) for f, _ in self._factors
            )

        edges = [
            edge for f, _ in self._factors for edge in ([sympy.cancel(sum(f))] if self.is_moment else crossings(f))
        ]
        if any(edge == 0 for edge in edges):
            raise Undecided("a multiplier stays on the unit circle")
        return cells.solve([*edges, *positive], holds, variable, join=variable == dt)

    def stable_values(self, symbol: sympy.Symbol, positive: Sequence[sympy.Expr]) -> sympy.Set:
        return cells.as_values(symbol, self.solve_for(symbol, positive))

    def polynomials(self, z: sympy.Symbol) -> tuple[sympy.Expr, ...]:
        if self.exact is None:
            raise ValueError("These multipliers are known only as numbers; use .multipliers_at(dt).")
        own = (sympy.Poly(f, z).as_expr() for f, power in self._factors for _ in range(power))
        return (*[z - 1] * self.neutral, *own)

    def multipliers(self) -> tuple[sympy.Expr, ...] | None:
        if self.exact is None or any(len(f) > 4 for f, _ in self._factors):
            return None
        z = sympy.Dummy()
        try:
            return within(
                SECONDS, lambda: tuple(root for p in self.polynomials(z) for root in sympy.roots(p, z, multiple=True))
            )
        except Undecided:
            return None

    def _eigenvalues(self, step: float) -> Any:
        with np.errstate(all="ignore"):
            matrix = self.numeric.matrix(step)
        return np.linalg.eigvals(matrix) if np.isfinite(matrix).all() else np.array([np.inf])

    def numbers(self, step: sympy.Expr, neutral: bool) -> list[Any]:
        return [1.0] * (self.neutral * neutral) + list(self._eigenvalues(float(step)))

    def radius(self, steps: Any) -> Any:
        return np.array([abs(self._eigenvalues(step)).max() for step in steps])

    def _is_stable(self, step: float) -> bool:
        if not self.is_moment:
            return bool(abs(self._eigenvalues(step)).max() < 1 + 1e-12)
        # The second moment stays bounded just if steady noise settles to a positive covariance.
        with np.errstate(all="ignore"):
            matrix = self.numeric.matrix(step)
            size = round(len(matrix) ** 0.5)
            settled = np.linalg.solve(np.eye(size**2) * (1 + 1e-15) - matrix, np.eye(size).ravel()).reshape(size, size)
        return bool(np.isfinite(settled).all() and np.linalg.eigvalsh(settled + settled.T)[0] > 0)

    def first_interval(self) -> list[cells.Case]:
        """By stepping Δt up until stability is lost, and then bisecting."""
        unit, growth = 1 / float(max(self.curvatures)), 1.3 if self.is_moment else 1.02
        low = next((step for step in unit * np.array([1e-2, 1e-4, 1e-6]) if self._is_stable(step)), None)
        if low is None:
            return []
        while self._is_stable(high := low * growth):
            low, growth = high, growth if high < 20 * unit else 1.3
            if low > _REACH * unit:
                return [cells.Case(sympy.true, ((sympy.S.Zero, sympy.oo),))]
        while high > low * (1 + 1e-11):
            middle = (low + high) / 2
            low, high = (middle, high) if self._is_stable(middle) else (low, middle)
        return [cells.Case(sympy.true, ((sympy.S.Zero, sympy.Float(low, 11)),))]
