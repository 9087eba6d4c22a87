"""The answer to "at which step sizes does training settle here?"."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from textwrap import indent
from typing import Any, Protocol, TypeVar

import numpy as np
import sympy

from dynamics.algebra.budget import Undecided, within
from dynamics.algebra.cells import Case, as_set
from dynamics.bounds.modes import SECONDS, Z
from dynamics.bounds.verdicts import Crossing, Verdict, crossing_of, verdict_of
from dynamics.equilibria.points import FixedPoint, Kind
from dynamics.results import Evidence, Result, paragraph, show, show_set
from dynamics.results import dt as step_symbol
from symbolic.formulas.names import by_name, name_of
from symbolic.formulas.numbers import exact
from symbolic.formulas.printing import text

S = TypeVar("S", bound="Stability")


class Linear(Protocol):
    """A linearised training."""

    @property
    def curvatures(self) -> Sequence[sympy.Expr]:
        """The magnitudes, other than zero, that set the scale of Δt."""

    def multipliers(self) -> tuple[sympy.Expr, ...] | None: ...
    def polynomials(self, z: sympy.Symbol) -> tuple[sympy.Expr, ...]: ...
    def numbers(self, step: sympy.Expr, neutral: bool) -> list[Any]: ...
    def radius(self, steps: Any) -> Any: ...
    def stable_values(self, symbol: sympy.Symbol, positive: Sequence[sympy.Expr]) -> sympy.Set: ...


_LONGEST_CASES = 300  # characters


@dataclass(frozen=True, repr=False, eq=False)
class Stability(Result):
    """A local result: it holds for runs that start close enough to `point`.

    `stable_dt` is None where the linearisation does not decide, and `notes` then say why. Formulas hold
    under `valid_if`. Directions along a set of fixed points are left out, and counted in `neutral`.
    """

    method: str
    point: FixedPoint
    stable_dt: sympy.Set | None
    max_dt: sympy.Expr | None
    evidence: Evidence
    valid_if: Any = sympy.true
    neutral: int = 0
    linearised_max_dt: sympy.Expr | None = None  # what the multipliers alone would say
    max_dt_along: sympy.Expr | None = None  # anywhere on the point's set
    notes: tuple[str, ...] = ()
    parameters: tuple[sympy.Symbol, ...] = ()
    frozen_max_dt: sympy.Expr | None = None  # of Δt times the preconditioned sharpness
    adaptive: bool = False
    linear: Linear | None = None

    def _linear(self, numbers: bool = False) -> Linear:
        if self.linear is None:
            raise ValueError(f"There are no multipliers here. {' '.join(self.notes)}")
        if numbers and self.parameters:
            names = ", ".join(map(str, self.parameters))
            raise ValueError(f"This needs numbers for {names}; pass them to stability as params=.")
        return self.linear

    @cached_property
    def multipliers(self) -> tuple[sympy.Expr, ...] | None:
        """The eigenvalues of the step's whole Jacobian, as formulas in `dt`."""
        return self.linear.multipliers() if self.linear else None

    @property
    def polynomials(self) -> tuple[sympy.Expr, ...]:
        """The multipliers are their roots in z: one polynomial for each eigenvalue of the Hessian."""
        return self._linear().polynomials(Z)

    def multipliers_at(self, dt: Any, neutral: bool = True) -> Any:
        """As complex numbers; without the `neutral` directions if asked."""
        return np.array([complex(m) for m in self._linear(numbers=True).numbers(step_size(dt), neutral)], dtype=complex)

    def verdict(self, dt: Any) -> Verdict:
        """Whether the point attracts at this step size."""
        if self.linear is None:
            return Verdict.UNDECIDED
        sizes = [float(abs(m) - 1) for m in self._linear(numbers=True).numbers(step_size(dt), neutral=False)]
        if self.point.dimension != self.neutral and self.point.kind is not Kind.MINIMUM:
            # The flat directions are no set of fixed points: runs leave along them, or may.
            sizes.append(0 if self.point.kind is Kind.DEGENERATE else 1)
        return verdict_of(sizes, 1e-24 if self.evidence is not Evidence.NUMERICAL else 1e-14)

    def alternates(self, dt: Any) -> bool:
        """Whether runs end up jumping from side to side: the largest multiplier is negative."""
        multipliers = self.multipliers_at(dt, neutral=False)
        largest = multipliers[abs(multipliers) >= abs(multipliers).max(initial=0) * (1 - 1e-12)]
        return bool(((largest.real < -1e-12) & (abs(largest.imag) < 1e-12)).any())

    @cached_property
    def crossing(self) -> Crossing | None:
        """How stability is lost at `max_dt`."""
        if self.linear is None or self.max_dt is None or self.max_dt == sympy.oo or self.parameters:
            return None
        multipliers = self.multipliers_at(self.max_dt.evalf(30) * (1 + sympy.Rational(1, 10**12)), neutral=False)
        return crossing_of(multipliers[np.argmax(abs(multipliers))])

    @cached_property
    def _fastest(self) -> tuple[float, float] | None:
        if self.linear is None or self.max_dt is None or self.parameters or not self.linear.curvatures:
            return None
        bounded = self.max_dt != sympy.oo
        sizes = [float(size) for size in self.linear.curvatures]
        high = float(self.max_dt) if bounded else 1e6 / min(sizes)
        best = _minimise(self.linear.radius, high * 1e-6 if bounded else 1e-3 / max(sizes), high)
        if not bounded and best > high / 2:
            return np.inf, 0.0
        rate = float(self.linear.radius(np.array([best]))[0])
        return float(f"{best:.11g}"), round(rate, 12 if rate > 1e-6 else 6)

    @property
    def fastest_dt(self) -> float | None:
        """The step size at which the slowest direction shrinks most."""
        return self._fastest[0] if self._fastest else None

    @property
    def fastest_rate(self) -> float | None:
        """The factor by which the distance then shrinks each step."""
        return self._fastest[1] if self._fastest else None

    def stable_range(self, name: str | sympy.Symbol, dt: Any = None) -> sympy.Set:
        """The values of one parameter, input or hyperparameter at which the point is stable, for a given Δt."""
        by_name({name: None}, self.parameters)
        [symbol] = [x for x in self.parameters if name_of(x) == name_of(name)]
        linear = self._linear()
        if not linear.curvatures:
            raise ValueError("The Hessian is zero here, so no range follows from it; try runs with sweep.")
        exists = [
            c.gts - c.lts for c in sympy.And.make_args(self.point.condition) if isinstance(c, sympy.Gt | sympy.Lt)
        ]
        try:
            found = within(SECONDS, lambda: linear.stable_values(symbol, [c for c in exists if c.has(symbol)]))
        except Undecided as why:
            raise ValueError(
                f"The range of {symbol} cannot be derived because {why}; set the other symbols with params=."
            ) from None
        return found if dt is None else _at_step(found, step_size(dt))

    _settles = "converges"

    @property
    def headline(self) -> str:
        """The answer in one sentence."""
        if self.stable_dt is None:
            return f"{self.method} has no step-size bound that can be derived here"
        if self.stable_dt is sympy.EmptySet:
            return f"{self.method} is unstable here at every Δt"
        if self.adaptive:
            return f"{self.method} chooses its own steps; fixed, they would be stable for {show_set(self.stable_dt)}"
        stable = self.stable_dt if self.max_dt_along is None else sympy.Interval.open(0, self.max_dt_along)
        cases = _show_cases(stable)
        if self.parameters and len(cases) > _LONGEST_CASES:
            cases = "a range of Δt that has several cases; take it from .stable_dt, or set the parameters"
        sentence = f"{self.method} {self._settles} for {cases}"
        if self.valid_if is not sympy.true:
            sentence += f", if {text(self.valid_if)}"
        if self.fastest_dt is None or self.max_dt_along is not None:
            return sentence
        if self.fastest_dt == np.inf:
            return f"{sentence}; faster the larger it is"
        if show(self.fastest_dt) == show(float(self.max_dt or 0)):
            return f"{sentence}; fastest just below that"
        return f"{sentence}; fastest at Δt = {show(self.fastest_dt)}"

    def __str__(self) -> str:
        lines = [self.headline + ".", f"  at           {self.point.title}: {self.point.place}"]
        if self.multipliers and max(len(show(m)) for m in self.multipliers) <= 50:
            counts = Counter(map(show, self.multipliers))
            listed = [m + f" ({count} times)" * (count > 1) for m, count in counts.items()]
            lines.append(
                "  multipliers  " + ", ".join(listed if len(listed) <= 12 else [*listed[:3], "…", *listed[-3:]])
            )
        if self.crossing:
            lines.append(f"  at the bound a multiplier leaves the unit circle {self.crossing}")
        return "\n".join(
            [*lines, f"  evidence     {self.evidence}", *(indent(paragraph(note), "  ") for note in self.notes)]
        )


def _show_cases(stable: sympy.Set) -> str:
    """A bound that has several formulas is given case by case."""
    if not isinstance(stable, sympy.Interval) or not isinstance(stable.end, sympy.Piecewise):
        return show_set(stable)
    return ", and for ".join(
        f"{show_set(sympy.Interval.open(0, end))} {'otherwise' if case is sympy.true else f'if {text(case)}'}"
        for end, case in stable.end.args
        if end != 0
    )


def _at_step(values: sympy.Set, step: sympy.Expr) -> sympy.Set:
    """SymPy's `subs` skips a ConditionSet's condition. That goes first: where it fails, the ends may not be real."""
    if isinstance(values, sympy.ConditionSet):
        condition = values.condition.xreplace({step_symbol: step})
        if condition is sympy.false:
            return sympy.EmptySet
        return sympy.ConditionSet(values.sym, condition, _at_step(values.base_set, step))
    if isinstance(values, sympy.Union | sympy.Intersection):
        return values.func(*(_at_step(part, step) for part in values.args))
    return values.xreplace({step_symbol: step})


def with_cases(result: S, cases: Sequence[Case]) -> S:
    """Fill in the stable set, its end, and the condition under which these formulas hold."""
    if not cases:
        return replace(result, stable_dt=sympy.EmptySet)
    ends = [(spans[0][1] if spans[0][0] == 0 else sympy.S.Zero, condition) for condition, spans in cases]
    if len(cases) == 1:
        stable, end = as_set(cases[0].spans), ends[0][0]
    else:
        end = sympy.Piecewise(*ends, (0, True))
        simple = all(len(spans) == 1 and spans[0][0] == 0 for _, spans in cases)
        parts = (sympy.ConditionSet(sympy.Dummy("dt"), condition, as_set(spans)) for condition, spans in cases)
        stable = sympy.Interval.open(0, end) if simple else sympy.Union(*parts)
    condition = cases[0].condition if len(cases) == 1 else sympy.true
    end = None if end == 0 else end
    return replace(result, stable_dt=stable, max_dt=end, linearised_max_dt=end, valid_if=condition)


def step_size(dt: Any) -> sympy.Expr:
    step = sympy.Rational(dt) if isinstance(dt, sympy.Float) else exact(dt)
    if not (step.is_number and step.is_positive):
        raise ValueError(f"The step size is {dt}; give a positive number.")
    return step


def _minimise(function: Callable[[Any], Any], low: float, high: float) -> float:
    """By zooming in on a grid, which copes with corners and plateaus. Of a plateau, it takes the middle."""
    for _ in range(12):
        steps = np.geomspace(low, high, 65)
        values = function(steps)
        ties = np.flatnonzero(values <= values.min() + 1e-15)
        best = ties[-1] if values.min() > 1 - 1e-13 else ties[len(ties) // 2]  # too slow to measure: the largest
        low, high = steps[max(best - 1, 0)], steps[min(best + 1, len(steps) - 1)]
    return float(steps[best])
