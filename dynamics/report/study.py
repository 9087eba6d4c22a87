"""Everything that is asked about one problem, each part worked out on first use."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import sympy

from dynamics.batches import Batches
from dynamics.bounds.analysis import stability
from dynamics.bounds.record import Stability
from dynamics.curvature.spectrum import sharpness
from dynamics.curvature.tracking import Track, track
from dynamics.equilibria.features.manifolds import Manifold, manifold
from dynamics.equilibria.local.describe import is_large
from dynamics.equilibria.local.numerical import numerical_point
from dynamics.equilibria.points import FixedPoint, FixedPoints, Kind
from dynamics.equilibria.routes import fixed_points
from dynamics.portraits.phase import PhaseLine, PhasePlane, gentle_step, phase_portrait, round_step
from dynamics.results import show
from dynamics.runs.comparison import Comparison, compare
from dynamics.training import Training
from integrators import Method
from integrators.contract import label
from symbolic import Loss
from symbolic.formulas.numbers import Floats, floats
from symbolic.networks.backpropagation import NetworkObjective

_EXPLORED_WEIGHTS = 40
_LISTED_WORK = 300_000  # rows times weights squared
_QUICKLY_LISTED_WORK = 2_000
_LISTED_MINIMA = 12
_SAMPLED = (0.25, 0.5, 0.75, 0.95)  # quantiles of sharpness shown for a set, beside its flattest point


class Bounds(NamedTuple):
    """One result for each method; the reason instead where the method does not rest at the point."""

    point: FixedPoint
    results: tuple[Stability | str, ...]


@dataclass(frozen=True)
class Study:
    """The first method is the one that the answer is about. `dt` and `time` are chosen if not given."""

    loss: Loss
    methods: Sequence[Method]
    starts: Floats
    batches: Batches | None = None
    given_dt: Any = None
    given_time: float | None = None
    box: Any = None
    seed: int = 0
    given_steps: int | None = None
    from_table: bool = False

    @property
    def training(self) -> Training:
        return Training(self.loss, self.methods[0], self.batches)

    @property
    def has_numbers(self) -> bool:
        return not any(Training(self.loss, method).parameters for method in self.methods)

    @property
    def is_large(self) -> bool:
        """Whether to train it and report on that run, in place of listing its fixed points."""
        convex = isinstance(self.loss.objective, NetworkObjective) and self.loss.objective.is_convex
        return is_large(self.loss) or (not convex and self._work > _LISTED_WORK)

    @cached_property
    def tracks(self) -> list[Track]:
        """Each method's run: about a minute's work at most, unless its length is given."""

        def run(method: Method) -> Track:
            dt, steps = self.dt_for(method), self.given_steps
            if steps is None and self.given_time is not None and isinstance(dt, float):
                steps = math.ceil(floats(self.given_time, "--time") / dt)
            if steps is None:
                steps = int(np.clip(2e11 / (self.loss.size * self.loss.objective.rows), 20, 2_000))
            return track(Training(self.loss, method, self.batches), self.starts[0], dt, steps=steps, seed=self.seed)

        return [run(method) for method in self.methods]

    @cached_property
    def points(self) -> FixedPoints:
        return fixed_points(self.loss, self.box, seed=self.seed)

    @cached_property
    def manifold(self) -> Manifold | None:
        """The lowest set of minima, explored."""
        lowest = next((point for point in self.points if point.kind is Kind.MINIMUM), None)
        if lowest is None or not lowest.dimension or self.loss.parameters or self.loss.size > _EXPLORED_WEIGHTS:
            return None
        return manifold(self.loss, lowest, seconds=3)

    @cached_property
    def minima(self) -> list[FixedPoint]:
        """A set that has no formula for its bound is shown by several of its points."""
        found = [point for point in self.points if point.kind in (Kind.MINIMUM, Kind.CONDITIONAL)][:_LISTED_MINIMA]
        if not found or len(found[0].samples) < 2 * len(_SAMPLED) or found[0].eigenvalues_along:
            return found
        samples = np.array(found[0].samples)
        ordered = samples[np.argsort(np.nan_to_num(self.loss.eigenvalues_at(samples))[:, -1])]
        others = (numerical_point(self.loss, ordered[int(part * len(ordered))]) for part in _SAMPLED)
        varied = [
            p for p in others if p.kind is Kind.MINIMUM and not np.isclose(p.sharpness or 0, found[0].sharpness or 0)
        ]
        if self.manifold and self.manifold.least_sharpness < (1 - 1e-6) * (found[0].sharpness or 0):
            flattest = numerical_point(self.loss, self.manifold.flattest)
            found[0] = flattest if flattest.dimension == found[0].dimension else found[0]
        return [found[0], *varied, *found[1:]]

    def bounds_at(self, point: FixedPoint) -> Bounds:
        results: list[Stability | str] = []
        for method in self.methods:
            try:
                results.append(stability(Training(self.loss, method, self.batches), point))
            except ValueError as reason:
                results.append(str(reason))
        return Bounds(point, tuple(results))

    @cached_property
    def bounds(self) -> list[Bounds]:
        return [self.bounds_at(point) for point in self.minima]

    @cached_property
    def leading(self) -> Stability | None:
        """The first method's result at the lowest minimum; of several, at the one that allows the largest step."""
        level = [b.results[0] for b in self.bounds if _same(b.point.loss, self.bounds[0].point.loss)]
        results = [result for result in level if isinstance(result, Stability)]
        return max(
            results, key=lambda r: float(r.max_dt) if r.max_dt is not None and r.max_dt.is_number else 0, default=None
        )

    @property
    def answer(self) -> str:
        if self.is_large:
            return self.tracks[0].allowance
        if not self.bounds:
            none = (
                "There is no minimum"
                if self.points.complete and not any(p.kind is Kind.DEGENERATE for p in self.points)
                else "No minimum was found"
            )
            scope = " in the box" * bool(self.box)
            return f"{none}{scope}, so there is no step-size bound for {label(self.methods[0])}."
        if self.leading is None:
            return str(self.bounds[0].results[0])
        headlines = {r.headline for bounds in self.bounds if isinstance(r := bounds.results[0], Stability)}
        if self.leading.max_dt_along is not None and len(headlines) == 1:
            return f"{self.leading.headline} on the {self.leading.point.title} {self.leading.point.place}."
        if len(headlines) == 1:
            return f"{self.leading.headline}."
        point = self.leading.point
        flattest = f"the flattest minimum found with loss {show(point.loss)}"
        where = show(point.weights) if self.leading.parameters else flattest
        return f"{self.leading.headline}. That is at {where}; each minimum has its own bound."

    @property
    def _guides(self) -> list[FixedPoint]:
        """The minima that set the default step and time. Runs from many starts do not wait for a long search."""
        dear = len(self.starts) > 1 and not self.loss.is_quadratic and self._work > _QUICKLY_LISTED_WORK
        return [] if self.is_large or dear else self.minima[:4]

    @property
    def _work(self) -> int:
        return self.loss.objective.rows * self.loss.size**2

    @cached_property
    def dt(self) -> Any:
        if self.given_dt is not None:
            return self.given_dt
        if self.is_large:
            return round_step(1 / max(sharpness(self.loss, self.starts[0], tol=1e-2).value, 1e-9))
        places = [self.starts[0]] if len(self.starts) == 1 else []
        with suppress(ValueError):
            places += [np.array(point.weights, dtype=float) for point in self._guides]
        return gentle_step(self.loss, np.array(places or self.starts[:8]))

    def dt_for(self, method: Method) -> Any:
        if self.given_dt is None and method.adaptive:
            return None
        return method.natural_dt if self.given_dt is None and method.natural_dt else self.dt

    @cached_property
    def time(self) -> float:
        """Long enough for the slowest direction to settle, within a budget of work."""
        if self.given_time is not None:
            return self.given_time
        if self.given_steps is not None and isinstance(self.dt, float):
            return self.given_steps * self.dt
        if not isinstance(self.dt, float):
            raise ValueError("A schedule needs a length; give --steps or --time.")
        steps = 200.0 if len(self.starts) == 1 else 2_000.0
        with suppress(ValueError):
            slowest = min(float(x) for point in self._guides for x in point.eigenvalues or () if x)
            steps = max(30 / slowest / self.dt, 50 if len(self.starts) == 1 else steps)
        return float(f"{min(steps, self._affordable_steps) * self.dt:.1g}")

    @property
    def _affordable_steps(self) -> float:
        work = self._work * max(1 / 3, len(self.starts) / 8)
        return min(max(4e8 / work, 50), 2e5)

    def time_for(self, method: Method) -> float:
        """A method with a step of its own stops early where the default time would take it too long."""
        if self.given_time is None and self.given_dt is None and method.natural_dt and not method.adaptive:
            return min(self.time, method.natural_dt * round(max(2 * self.time / self.dt, self._affordable_steps)))
        return self.time

    def time_alone(self, method: Method) -> float:
        """Adam and its kin move by about Δt a step whatever the slope, so the flow's time says nothing of theirs."""
        if self.given_time is None and hasattr(method, "preconditioner") and isinstance(self.dt, float):
            return max(self.time, round(self._affordable_steps) * self.dt)
        return self.time_for(method)

    @cached_property
    def comparison(self) -> Comparison:
        sizes = [self.dt_for(method) for method in self.methods]
        return compare(
            self.loss,
            list(self.methods),
            self.starts,
            sizes,
            time=[self.time_for(method) for method in self.methods],
            batches=self.batches,
            seed=self.seed,
        )

    def portrait(self, **options: Any) -> PhaseLine | PhasePlane:
        points = None if options.get("through") is not None else self.points
        box = self.box if self.loss.size <= 2 or np.shape(self.box) == (1, 2) else None
        return phase_portrait(
            self.training, self.dt_for(self.methods[0]), box=box, points=points, seed=self.seed, **options
        )


def _same(a: Any, b: Any) -> bool:
    gap = sympy.sympify(a - b, strict=True)
    return bool(gap == 0 or (gap.is_number and abs(gap) <= 1e-12 * (1 + abs(a))))
