"""Where training works: over a plane of settings, and along Δt."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from dynamics.curvature.spectrum import one_point
from dynamics.maps.geometry import box_dimension
from dynamics.maps.grids import Grid, spread
from dynamics.orbits.riders import require_map
from dynamics.results import Result, Settings, show
from dynamics.runs.many import sweep
from dynamics.runs.outcomes import Outcome
from dynamics.runs.placement import Placement
from dynamics.runs.programs import values_at
from dynamics.training import Training
from symbolic.formulas.names import name_of, values_for
from symbolic.formulas.numbers import Floats, floats
from symbolic.loss import Params, weight_array

_SCAN, _ZOOM, _ZOOMS = 241, 17, 4


@dataclass(frozen=True, repr=False, eq=False)
class TrainabilityMap(Result):
    """Arrays in the grid's shape: `[i, j]` is at `x[i]` and `y[j]`."""

    names: tuple[str, ...]
    x: Floats
    y: Floats
    outcome: Any
    steps: Any  # until it converged or diverged: its speed
    loss: Floats
    trains: Any  # it ends below the loss that it started from, or converges without a rise
    settings: Settings

    @property
    def box_dimension(self) -> float | None:
        """Of the boundary between the runs that train and those that do not."""
        return box_dimension(self.trains)

    def __str__(self) -> str:
        rough = "" if self.box_dimension is None else f" The boundary's box dimension is {self.box_dimension:.2f}."
        return (
            f"Over {' and '.join(self.names)}, {self.trains.mean():.1%} of {self.trains.size:,} runs lower the loss, "
            f"and {np.mean(self.outcome == Outcome.CONVERGED):.1%} converge.{rough}"
        )


def trainability(
    training: Training,
    start: Any,
    axes: Grid,
    *,
    steps: int,
    dt: float | None = None,
    tol: float | None = 1e-6,
    seed: int = 0,
    params: Params = None,
    **placement: Unpack[Placement],
) -> TrainabilityMap:
    """One run for each cell of a `grid` with two axes; each stops early once it converges or diverges.

    An axis is `dt`, a parameter or setting, a weight (its start), `scale` (of the start), or the step of one layer
    (`dt_1`) or of one weight (`dt_a`).
    """
    require_map(training, dt)
    if not isinstance(axes, Grid) or len(axes) != 2:
        raise ValueError("A map has two axes; give them as grid(dt=..., scale=...).")
    trained, starts, sizes, values = spread(training, start, axes, dt, params)
    runs = sweep(trained, starts, sizes, steps=steps, tol=tol, seed=seed, params=values, **placement)
    own = {
        name_of(key): floats(x, str(key))
        for key, x in values.items()
        if name_of(key) in map(name_of, training.loss.parameters)
    }
    shape = np.broadcast_shapes(starts.shape[:-1], *(x.shape for x in own.values()))
    points = np.broadcast_to(starts, (*shape, starts.shape[-1])).reshape(-1, starts.shape[-1])
    first = values_at(
        training.loss, points, {name: np.broadcast_to(x, shape).ravel() for name, x in own.items()}
    ).reshape(shape)
    trains = (runs.loss < first) | ((runs.outcome == Outcome.CONVERGED) & (runs.loss <= first))
    trains &= (runs.outcome != Outcome.DIVERGED) & (runs.outcome != Outcome.FAILED)
    x, y = axes.axes.values()
    settings = training.settings(
        start=floats(getattr(start, "weights", start), "the start").tolist(), dt=dt, steps=steps, tol=tol, seed=seed
    )
    return TrainabilityMap(tuple(axes), x, y, runs.outcome, runs.steps, runs.loss, trains, settings)


@dataclass(frozen=True, repr=False, eq=False)
class LargestStep(Result):
    """`shares` of the starts trained at each of `step_sizes`. The set that trains may have gaps below `dt`."""

    dt: float | None  # None if no step size tried trains, and infinite if the largest does
    share: float
    step_sizes: Floats
    shares: Floats
    settings: Settings

    def __str__(self) -> str:
        goal = "convergence" if (target := self.settings["target_loss"]) is None else f"a loss of {show(target)}"
        words = f"trains {self.share:.0%} of the starts to {goal} within {self.settings['steps']:,} steps"
        if self.dt is None:
            return (
                f"No Δt from {self.step_sizes[0]:.2g} to {self.step_sizes[-1]:.2g} {words}. The lowest loss reached "
                f"is {show(self.settings['lowest_loss'])}; give a target loss above that, or more steps."
            )
        if np.isinf(self.dt):
            return f"Even Δt = {self.step_sizes[-1]:.2g} {words}."
        return f"The largest Δt found that {words} is {show(self.dt)}."


def largest_trainable_dt(
    training: Training,
    starts: Any,
    *,
    steps: int,
    share: float = 0.5,
    target_loss: float | None = None,
    seed: int = 0,
    params: Params = None,
    **placement: Unpack[Placement],
) -> LargestStep:
    """A run trains if it ends converged without a rise in the loss, or if it reaches `target_loss` where that is given.

    Twelve decades around 1/sharpness at the starts are scanned, and the last crossing is then refined.
    """
    require_map(training, None)
    if placement.get("checkpoint"):
        raise ValueError("This search is many short sweeps, which cannot share a folder; leave checkpoint= out.")
    if not 0 < share <= 1:
        raise ValueError(f"The share is {share}; give a number above 0 and up to 1.")
    starts = one_point(training.loss, None) if starts is None else starts
    loss, w = training.loss, weight_array(starts, training.loss.size, "the starts").reshape(-1, training.loss.size)
    own = values_for(params, loss.parameters)
    first, probe = loss.value(w, own), np.cos(np.arange(loss.size))
    curvature = np.nan_to_num(np.linalg.norm(loss.hvp(w[0], probe, own)) / np.linalg.norm(probe), posinf=0) or 1.0
    lowest = np.inf

    def shares(sizes: Floats) -> Floats:
        nonlocal lowest
        # No run stops on convergence: with a huge step, Adam passes through a minimum and is then thrown out of it.
        options: dict[str, Any] = {"target_loss": target_loss, "seed": seed, "params": params}
        runs = sweep(training, w, sizes[:, None], steps=steps, **options, **placement)
        lowest = float(np.nanmin(runs.loss, initial=lowest))
        trains = (
            (runs.outcome == Outcome.CONVERGED) & (runs.loss <= first)
            if target_loss is None
            else runs.loss <= target_loss
        )
        return trains.mean(axis=1)  # type: ignore[no-any-return]

    scan = sizes = np.geomspace(1e-6, 1e6, _SCAN) / curvature
    found = seen = shares(scan)
    largest = None
    if found.max() >= share:
        largest = np.inf
        for _ in range(_ZOOMS * (found[-1] < share)):
            last = np.flatnonzero(seen >= share)[-1]
            sizes = np.linspace(sizes[last], sizes[min(last + 1, len(sizes) - 1)], _ZOOM)
            seen = np.append(share, shares(sizes[1:]))
            largest = float(sizes[np.flatnonzero(seen >= share)[-1]])
    settings = training.settings(steps=steps, target_loss=target_loss, lowest_loss=lowest, seed=seed)
    return LargestStep(largest, share, scan, found, settings)
