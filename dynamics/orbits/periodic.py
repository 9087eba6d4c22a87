"""The periodic orbits of the map, stable or not. Period 1 includes a method's spurious fixed points."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from dynamics.algebra import cells
from dynamics.algebra.budget import Undecided, within
from dynamics.algebra.roots import as_flint, real_roots
from dynamics.equilibria.boxes import Box, contains, read_box
from dynamics.orbits.iteration import StepMap
from dynamics.orbits.riders import require_map
from dynamics.results import Evidence, Result, Settings, show, show_set, table
from dynamics.results import dt as step_symbol
from dynamics.training import Training
from symbolic.formulas.names import by_name, substitute
from symbolic.formulas.numbers import Floats, exact, whole
from symbolic.loss import Params

SECONDS = 10.0
MAX_PERIOD = 1_024
_MAX_DEGREE = 250
_STARTS = 512
_NEWTON_STEPS = 60
_MAX_LISTED = 200


@dataclass(frozen=True, repr=False, eq=False)
class Orbit(Result):
    """`points` has one row of weights a step. The multipliers are those of a whole period, largest first."""

    points: Floats
    multipliers: Any
    spurious: bool  # at rest where the gradient is not zero
    evidence: Evidence
    state: Floats  # the first point with the method's state
    exact: tuple[sympy.Expr, ...] = ()  # for one weight, the points as algebraic numbers

    @property
    def period(self) -> int:
        return len(self.points)

    @property
    def stable(self) -> bool:
        """No multiplier is outside the unit circle. One at +1 is a direction along a family of orbits."""
        return bool(abs(self.multipliers).max() < 1 + 1e-9)

    def __str__(self) -> str:
        kind = ("stable" if self.stable else "unstable") + " spurious" * self.spurious
        return f"{kind} orbit of period {self.period} through {show(self.points[0])} [{self.evidence}]"


@dataclass(frozen=True, repr=False)
class Family(Result):
    """Orbits of one weight for a symbolic Δt or parameter: their points are the real roots of `polynomial`."""

    polynomial: sympy.Expr
    multiplier: sympy.Expr | None  # None if it differs from root to root
    stable_dt: sympy.Set | None

    def __str__(self) -> str:
        words = f"{show(self.polynomial)} = 0" + (
            f", multiplier {show(self.multiplier)}" if self.multiplier is not None else ""
        )
        return words if self.stable_dt is None else f"{words}; stable for {show_set(self.stable_dt)}"


@dataclass(frozen=True, repr=False, eq=False)
class PeriodicOrbits(Result, Sequence[Any]):
    """`Orbit`s, or `Family`s if symbols remain, of exactly this period."""

    orbits: tuple[Any, ...]
    period: int
    complete: bool
    names: tuple[str, ...]
    settings: Settings

    def __getitem__(self, index: Any) -> Any:
        return self.orbits[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.orbits)

    def __len__(self) -> int:
        return len(self.orbits)

    def __str__(self) -> str:
        last = f"These are all the orbits of period {self.period}." if self.complete else "There may be other orbits."
        if not self.orbits or isinstance(self.orbits[0], Family):
            none = f"No orbit of period {self.period} {'exists' if self.complete else 'was found'}."
            return "\n".join([*map(str, self.orbits), last]) if self.orbits else none
        rows = [
            (
                ("stable" if orbit.stable else "unstable") + ", spurious" * orbit.spurious,
                f"{np.real_if_close(orbit.multipliers[0]):.6g}",
                orbit.evidence,
                " → ".join([*map(show, orbit.points[:4]), *["…"] * (orbit.period > 4)]),
            )
            for orbit in self.orbits
        ]
        return f"{table(('orbit', 'top multiplier', 'evidence', 'points'), rows)}\n{last}"


def periodic_orbits(
    training: Training, period: int, dt: Any = None, *, box: Any = None, seed: int = 0, params: Params = None
) -> PeriodicOrbits:
    """Exact and complete where one weight has a polynomial map; there `dt` and parameters may be left as symbols.

    Otherwise they are searched for by Newton's method, from starts in `box` (by default -3 to 3).
    """
    require_map(training, None if dt is step_symbol else dt, full_batch=True)
    if (period := whole(period, "The period")) > MAX_PERIOD:
        raise ValueError(f"Periods up to {MAX_PERIOD:,} are sought, not {period:,}; ask for a shorter one.")
    values = {name: exact(x) for name, x in by_name(params, training.parameters).items()}
    has_symbols = dt is None or dt is step_symbol or len(values) < len(training.parameters)
    values |= {} if dt is None else {"dt": exact(dt)}
    limits, names = read_box(box, training.loss.size), tuple(map(str, training.loss.weights))
    settings = training.settings(**{name: str(value) for name, value in values.items()})
    step = None if has_symbols else StepMap(training, dt, params)
    try:
        found = within(SECONDS, lambda: _algebraic(training, period, values, step))
        inside = [x for x in found if not limits or step is None or contains(limits, x.points).any()]
        return PeriodicOrbits(tuple(inside), period, True, names, settings)
    except Undecided as why:
        if step is None:
            raise ValueError(
                f"These orbits have no formula because {why}; give numbers for dt and the parameters."
            ) from None
    return PeriodicOrbits(tuple(_searched(training, step, period, limits, seed)), period, False, names, settings)


def _algebraic(training: Training, period: int, values: Any, step: StepMap | None) -> list[Any]:
    if training.loss.size > 1 or training.loss.has_kinks or not training.loss.expr.is_rational_function():
        raise Undecided("the map is not a polynomial in one weight")
    [w], *state, image = training.loss.weights, *training.equations.explicit()
    image = substitute(image, values)
    if state or not image.is_polynomial(w) or sympy.degree(image, w) ** period > _MAX_DEGREE:
        raise Undecided(f"the map is not a polynomial in one weight whose iterate has degree {_MAX_DEGREE} at most")
    step_polynomial = sympy.Poly(image, w)
    iterates = [sympy.Poly(w, w, domain=step_polynomial.domain)]
    for _ in range(period):
        iterates.append(step_polynomial.compose(iterates[-1]))
    if (iterates[-1] - iterates[0]).is_zero:
        raise Undecided("every point has this period")
    shorter = cells.factors((iterates[d] - iterates[0]).as_expr() for d in sympy.divisors(period)[:-1])
    factors = [f for f in sympy.ordered(cells.factors([(iterates[-1] - iterates[0]).as_expr()]) - shorter) if f.has(w)]
    if step is None:
        return [_family(factor, iterates[-1].diff(w).as_expr(), w) for factor in factors]
    roots = [root for factor in factors for root in real_roots(as_flint(factor, w))]
    orbits = []
    while roots:
        cycle = [min(roots, key=lambda root: root.decimal)]
        for _ in range(period - 1):
            following = step_polynomial.as_expr().xreplace({w: cycle[-1].decimal})
            cycle.append(min(roots, key=lambda root: abs(root.decimal - following)))
        roots = [root for root in roots if root not in cycle]
        multiplier = sympy.prod(step_polynomial.diff(w).as_expr().xreplace({w: root.decimal}) for root in cycle)
        points = np.array([[float(root.decimal)] for root in cycle])
        spurious = (
            period == 1 and abs(substitute(training.loss.flow[0], values).xreplace({w: cycle[0].decimal})) > 1e-60
        )
        formulas = tuple(root.exact for root in cycle) if cycle[0].polynomial.degree() <= 30 else ()
        evidence = Evidence.EXACT if formulas else Evidence.CERTIFIED
        orbits.append(Orbit(points, np.array([complex(multiplier)]), bool(spurious), evidence, points[0], formulas))
    return orbits


def _family(factor: sympy.Expr, slope: sympy.Expr, w: sympy.Symbol) -> Family:
    multiplier = sympy.factor(sympy.rem(slope, factor, w))
    polynomial = sympy.collect(sympy.expand(factor / sympy.LC(factor, w)), w)
    if multiplier.has(w):
        return Family(polynomial, None, None)

    def holds(point: cells.Point) -> bool:
        return bool(abs(multiplier.xreplace(point)) < 1 and real_roots(as_flint(factor.xreplace(point), w)))

    stable = None
    with suppress(Undecided):
        edges = [1 - multiplier, 1 + multiplier, sympy.discriminant(factor, w), sympy.LC(factor, w)]
        if multiplier.has(step_symbol):
            stable = cells.as_values(step_symbol, cells.solve(edges, holds, step_symbol, join=True))
    return Family(polynomial, multiplier, stable)


def newton_step(jacobians: Floats, misses: Floats, scales: Floats) -> Floats:
    """Towards F(x) = x. It takes the shortest correction, which leaves directions along a family alone."""
    matrices = (np.eye(misses.shape[1]) - jacobians) * scales[:, None, :] / scales[:, :, None]
    solved = np.linalg.pinv(np.nan_to_num(matrices, posinf=0, neginf=0), rtol=1e-11) @ (misses / scales)[..., None]
    return solved[..., 0] * scales


def _searched(training: Training, step: StepMap, period: int, box: Box | None, seed: int) -> list[Orbit]:
    low, high = np.transpose(box or [(-3.0, 3.0)] * step.weights)
    fresh = step.first_points(np.random.default_rng(seed).uniform(low, high, (_STARTS, step.weights)))
    # Runs pass close to the orbits that matter, and fill in the method's state.
    x = np.vstack(
        [fresh, step.images(fresh, 20), step.images(fresh[: _STARTS // 4], 20_000 // training.loss.objective.rows)]
    )
    with np.errstate(all="ignore"):
        for _ in range(_NEWTON_STEPS):
            x = x[np.isfinite(x).all(axis=1)]
            images, jacobians = step.linearised(x, period)
            scales = np.maximum(abs(x), abs(images)) + 1e-12
            scales[:, : step.weights] = np.maximum(
                scales[:, : step.weights].max(axis=1, keepdims=True), 1e-6 * (high - low)
            )
            move = newton_step(jacobians, images - x, scales)
            x = x + move / np.maximum(abs(move[:, : step.weights] / (high - low)).max(axis=1, keepdims=True) * 4, 1)
        size = np.maximum(abs(x).max(axis=1), 1)
        x = x[(abs(move).max(axis=1) < 1e-11 * size) & (abs(step.images(x, period) - x).max(axis=1) < 1e-9 * size)]
        for divisor in sympy.divisors(period)[:-1]:
            x = x[abs(step.images(x, divisor) - x).max(axis=1) > 1e-7 * np.maximum(abs(x).max(axis=1), 1)]
    orbits: list[Orbit] = []
    while len(x) and len(orbits) < _MAX_LISTED:
        orbit = describe_orbit(training, step, x[0], period)
        if not box or contains(box, orbit.points).any():
            orbits.append(orbit)
        gaps = abs(x[:, None, : step.weights] - orbit.points).max(axis=2).min(axis=1)
        x = x[gaps > 1e-7 * max(1, abs(orbit.points).max())]
    return sorted(orbits, key=lambda orbit: (not orbit.stable, orbit.points.min(axis=0).tolist()))


def describe_orbit(training: Training, step: StepMap, x: Floats, period: int) -> Orbit:
    multipliers = np.linalg.eigvals(np.nan_to_num(step.linearised(x[None], period)[1][0])).astype(complex)
    points, loss = step.orbit(x, period)[:, : step.weights], training.loss
    params = {name: step.values[name] for name in by_name(dict.fromkeys(loss.parameters), loss.parameters)}
    push = step.values["dt"] * abs(loss.gradient(points[0], params)).max()
    spurious = period == 1 and push > 1e-8 * max(1, abs(points).max())
    return Orbit(points, multipliers[np.argsort(-abs(multipliers))], bool(spurious), Evidence.NUMERICAL, x)
