"""Orbit diagrams: where runs end up, for each value of Δt or of a parameter."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy

from dynamics.bounds.analysis import stability
from dynamics.equilibria.routes import fixed_points
from dynamics.orbits.exponents import lyapunov
from dynamics.orbits.riders import require_map
from dynamics.results import Result, Settings, show
from dynamics.runs.outcomes import Outcome
from dynamics.runs.plans import make_plan, require_memory
from dynamics.runs.runner import Runner
from dynamics.runs.workers import run_chunks
from dynamics.training import Training
from symbolic.formulas.names import by_name, name_of
from symbolic.formulas.numbers import Floats, floats, whole
from symbolic.loss import Params, weight_array

_SCOUTING_STEPS = 32


@dataclass(frozen=True, repr=False, eq=False)
class OrbitDiagram(Result):
    """`density[j, i]` is the share of steps, at `values[i]`, that lie between `edges[j]` and `edges[j + 1]`."""

    name: str
    values: Floats
    quantity: str
    edges: Floats
    density: Any
    exponents: Floats  # NaN where the run diverged
    bounds: tuple[float, ...]  # where the derived stability of the first minimum reached ends
    settings: Settings

    def __str__(self) -> str:
        chaotic, lost = self.values[self.exponents > 0.01], self.values[np.isnan(self.exponents)]
        words = [
            f"Orbit diagram of {self.quantity} over {self.name} from {show(self.values[0])} to {show(self.values[-1])}."
        ]
        words += [f"The derived bound is {', '.join(map(show, self.bounds))}."] * bool(self.bounds)
        words += [f"The exponent is first positive at {show(chaotic[0])}."] if chaotic.size else []
        return " ".join(words + ([f"Runs first diverge at {show(lost[0])}."] if lost.size else []))


def orbit_diagram(
    training: Training,
    start: Any,
    values: Any,
    name: Any = "dt",
    *,
    dt: float | None = None,
    quantity: Any = None,
    steps: int = 1_000,
    transient: int = 2_000,
    bins: int = 600,
    seed: int = 0,
    params: Params = None,
) -> OrbitDiagram:
    """The density of a weight (by default the first), or of `"loss"`, over `steps` steps after a `transient`."""
    require_map(training, dt)
    loss, name, grid = training.loss, name_of(name), floats(values, "the values").ravel()
    names = [name_of(w) for w in loss.weights]
    quantity = names[0] if quantity is None else name_of(quantity)
    if quantity not in (*names, "loss") or len(grid) < 2:
        raise ValueError(
            f"A diagram needs two values or more, and a quantity from loss, {', '.join(names[:20])}; give those."
        )
    steps, transient, bins = whole(steps, "steps", 8), whole(transient, "transient", 0), whole(bins, "bins")
    require_memory(len(grid) * bins, "use fewer values or bins")
    w = weight_array(start, loss.size, "the start").reshape(loss.size)
    sizes, given = (grid, params) if name == "dt" else (dt, {**(params or {}), name: grid})
    growth = lyapunov(training, w, sizes, steps=steps, transient=transient, seed=seed, params=given)
    alive = ~np.isnan(growth.exponents[:, 0])
    plan = make_plan(training, w, sizes, transient + _SCOUTING_STEPS + steps, None, None, seed, given)
    density, edges, rests = np.zeros((bins, len(grid)), dtype=np.float32), np.empty(bins + 1), []

    def work(runs: range, report: Any) -> None:
        flight = Runner(training, plan).launch(runs, report)

        def reading(step: int) -> Floats:
            flight.advance(step)
            return (flight.losses() if quantity == "loss" else flight.end.progress.w[:, names.index(quantity)])[alive]

        seen = np.array([reading(transient + step) for step in range(_SCOUTING_STEPS)])
        low, high = np.quantile(seen, [0.001, 0.999]) if seen.size else (0.0, 1.0)
        margin = 0.05 * (high - low) or 1.0
        edges[:] = np.linspace(low - margin, high + margin, bins + 1)
        columns = np.flatnonzero(alive)
        for step in range(plan.steps - steps, plan.steps):
            places = np.searchsorted(edges, reading(step + 1)) - 1
            inside = (places >= 0) & (places < bins)
            density[places[inside], columns[inside]] += 1 / steps
        rests.extend(np.column_stack([grid, flight.end.progress.w])[growth.outcome == Outcome.CONVERGED][:1])

    run_chunks(work, [range(len(grid))], threads=1)
    bounds: list[float] = []
    with suppress(ValueError):  # where no bound can be derived, none is marked
        bounds = _bounds(training, rests[0][1:], name, rests[0][0], dt, params) if rests else []
    settings = training.settings(start=w.tolist(), dt=dt, steps=steps, transient=transient, seed=seed)
    shown = tuple(bound for bound in bounds if grid.min() <= bound <= grid.max())
    return OrbitDiagram(
        "Δt" if name == "dt" else name, grid, quantity, edges, density, growth.exponents[:, 0], shown, settings
    )


def _bounds(training: Training, w: Floats, name: str, value: float, dt: Any, params: Params) -> list[float]:
    if name == "dt":
        bound = stability(training, w, params=params).max_dt
        return [] if bound is None else [float(bound)]
    point: Any = w
    known = by_name(params, training.parameters)
    if name in map(name_of, training.loss.parameters):  # the point moves with it, so it is needed as a formula
        training = replace(
            training,
            loss=training.loss.subs({x: known.pop(name_of(x)) for x in training.loss.parameters if name_of(x) != name}),
        )
        [symbol] = training.loss.parameters

        def distance(point: Any) -> float:
            return float(
                np.nan_to_num(
                    abs(np.array(sympy.Tuple(*point.weights).subs(symbol, value), dtype=complex) - w).max(),
                    nan=math.inf,
                )
            )

        point = min(fixed_points(training.loss), key=distance)
    stable = stability(training, point, params=known).stable_range(name, dt)
    return [float(end) for end in stable.boundary] if isinstance(stable, sympy.Interval | sympy.Union) else []
