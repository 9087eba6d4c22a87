"""What a method does to one direction of the Hessian: its multipliers and its stable step sizes."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import sympy

from dynamics.algebra import cells
from dynamics.algebra.budget import Undecided, within
from dynamics.bounds.linearisation import SIZE, Linearisation, linearise
from dynamics.bounds.unit_circle import crossings, roots_inside
from dynamics.results import dt
from dynamics.training import identity
from integrators.contract import Method
from symbolic.formulas.names import substitute
from symbolic.formulas.numbers import exact
from symbolic.readings.arrays import ArrayOps

SECONDS = 30.0
Z = sympy.Symbol("z")

_modes: dict[Hashable, "Mode | Undecided"] = {}


@dataclass(frozen=True)
class Mode:
    """In terms of `dt`, of `SIZE` (the curvature's magnitude) and of the symbolic hyperparameters."""

    linear: Linearisation
    assumptions: tuple[sympy.Expr, ...]

    @cached_property
    def coefficients(self) -> list[sympy.Expr]:
        """Of the characteristic polynomial, leading one first."""
        return [sympy.cancel(c) for c in self.linear.jacobian.charpoly(sympy.Dummy()).all_coeffs()]

    @cached_property
    def scales(self) -> bool:
        """Whether only the product Δt·λ matters."""
        parts = (*self.coefficients, *self.linear.requirements)
        return not any(sympy.cancel(part.xreplace({dt: dt / SIZE})).has(SIZE) for part in parts)

    @cached_property
    def is_rounded(self) -> bool:
        return any(_rational(c) != c for c in self.coefficients)

    @cached_property
    def multipliers(self) -> tuple[sympy.Expr, ...]:
        if len(self.coefficients) == 2:
            root = -self.coefficients[1]
            return (sympy.expand(root) if root.is_polynomial() else sympy.factor(root),)
        if len(self.coefficients) == 3:
            middle, product = -self.coefficients[1] / 2, self.coefficients[2]
            spread = sympy.sqrt(sympy.factor(middle**2 - product))
            return sympy.expand(middle) - spread, sympy.expand(middle) + spread
        return tuple(sympy.roots(sympy.Poly(self.coefficients, sympy.Dummy()), multiple=True))

    def solve_for(
        self,
        variable: sympy.Symbol,
        values: Mapping[sympy.Symbol, sympy.Expr],
        join: bool = False,
        assumed: Sequence[sympy.Expr] = (),
    ) -> list[cells.Case]:
        """Where all the multipliers are inside the unit circle, along one symbol."""
        coefficients = [_rational(c).xreplace(values) for c in self.coefficients]
        requirements = [_rational(x).xreplace(values) for x in (*self.linear.requirements, *assumed)]

        def holds(point: cells.Point) -> bool:
            return cells.all_positive(requirements)(point) and roots_inside([c.xreplace(point) for c in coefficients])

        edges = crossings(coefficients)
        if any(edge == 0 for edge in edges):
            raise Undecided("a multiplier stays on the unit circle")
        # A symbol that no crossing depends on must still be sampled.
        idle = {x for part in coefficients + requirements for x in part.free_symbols} - sympy.Tuple(*edges).free_symbols
        return cells.solve([*edges, *requirements, *(1 + x**2 for x in idle)], holds, variable, join)

    @cached_property
    def stable_steps(self) -> list[cells.Case]:
        """For a curvature of magnitude 1 if it `scales`. A multiplier that only touches the circle is let pass."""
        solve = partial(self.solve_for, dt, {SIZE: sympy.S.One} if self.scales else {}, True)
        cases = within(SECONDS, solve)
        if len(cases) > 1 and self.assumptions:  # drop the formulas that hold only for settings out of range
            allowed = {case.spans for case in within(SECONDS, lambda: solve(self.assumptions))}
            return [case for case in cases if case.spans in allowed]
        return cases

    def radius(self, steps: Any, sizes: Any, params: Mapping[str, Any] | None = None) -> Any:
        """The largest multiplier's magnitude in floats. Step sizes, curvatures and settings broadcast."""
        jacobian, ops, values = self.linear.jacobian, ArrayOps(params), {dt: steps, SIZE: sizes}
        with np.errstate(all="ignore"):
            entries = np.broadcast_arrays(*ops.evaluate(list(jacobian), values), steps * sizes, *ops.params.values())
        matrices = np.stack(entries[: len(jacobian)], axis=-1).reshape(*entries[0].shape, *jacobian.shape)
        radius = abs(np.linalg.eigvals(np.nan_to_num(matrices, nan=1e100, posinf=1e100, neginf=1e100))).max(axis=-1)
        for requirement in ops.evaluate(self.linear.requirements, values):
            radius = np.where(requirement > 0, radius, np.inf)
        return radius


def _rational(expression: sympy.Expr) -> sympy.Expr:
    """Irrational coefficients, such as a tableau's √2, to 40 digits."""
    irrational = {x for x in expression.atoms(sympy.Pow, sympy.Function, sympy.NumberSymbol) if x.is_number}
    return expression.xreplace({x: sympy.Rational(x.evalf(40)) for x in irrational})


def mode_of(method: Method, sign: int, params: Mapping[str, sympy.Expr]) -> Mode:
    """Derived once for each method and each sign of the curvature."""
    key = (identity(method), sign, tuple(params.items()))
    if key not in _modes:
        if len(_modes) > 512:
            _modes.clear()
        assumed = (substitute(exact(x), params) for x in getattr(method, "assumptions", ()))
        try:
            _modes[key] = Mode(
                within(SECONDS, lambda: linearise(method, sign, params)), tuple(x for x in assumed if x.free_symbols)
            )
        except Undecided as why:
            _modes[key] = why
    found = _modes[key]
    if isinstance(found, Undecided):
        raise found
    return found
