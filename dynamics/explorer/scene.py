"""What the explorer shows, as data: the flow at the parameters' values, and on it the method's runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dynamics.equilibria.points import FixedPoint
from dynamics.explorer import multipliers
from dynamics.explorer.multipliers import Multipliers
from dynamics.explorer.points import by_distance, search, settled
from dynamics.portraits.curves import climb
from dynamics.portraits.phase import Portrait, View, flow_portrait, with_runs
from dynamics.runs.convergence import assess
from dynamics.runs.single import Run, simulate
from dynamics.training import Training
from integrators import DormandPrince
from symbolic import Loss
from symbolic.formulas.names import values_for
from symbolic.formulas.numbers import Floats

_DENSITY = 81
_FLOW_STEPS = 400


class Settings(NamedTuple):
    """What the controls say. The point nearest to `target` is examined; if None, where the last start flows to."""

    training: Training
    dt: float
    params: Mapping[str, float]
    view: View
    starts: Floats
    target: Floats | None


@dataclass(frozen=True, eq=False)
class Flow:
    """What depends on neither the method nor Δt. `point` is the one whose multipliers are shown."""

    view: View
    portrait: Portrait
    point: FixedPoint | None


@dataclass(frozen=True, eq=False)
class Scene:
    flow: Flow
    portrait: Portrait
    runs: tuple[Run, ...]
    multipliers: Multipliers


class Stage:
    """Makes scenes, and works out again only what a change of the settings bears on."""

    def __init__(self, steps: int, seed: int, slice_follows: bool) -> None:
        self.steps, self.seed, self.slice_follows = steps, seed, slice_follows
        self._flow: tuple[object, Flow] | None = None
        self._linear: tuple[object, Callable[[float], Multipliers]] | None = None
        self._scene: tuple[object, Scene] | None = None

    def scene(self, settings: Settings) -> Scene:
        training, dt, params, view, starts, target = settings
        values, params = values_for(params, training.loss.parameters), values_for(params, training.parameters)
        key: object = (values, view.limits, starts.tolist(), target is None or target.tolist())
        if self._flow is None or self._flow[0] != key:
            if self._flow is None:
                _prepare(training.loss, view, values)
            self._flow = key, self._new_flow(settings, values)
        flow, key = self._flow[1], (key, id(training), params)
        if self._linear is None or self._linear[0] != key:
            multipliers.prepare(training, params)
            self._linear = key, multipliers.linearised(training, flow.point, params)
        if self._scene is None or self._scene[0] != (key, dt):
            runs = tuple(simulate(training, w, dt, steps=self.steps, seed=self.seed, params=params) for w in starts)
            portrait = with_runs(flow.portrait, training, flow.view, runs, dt, params)
            self._scene = (key, dt), Scene(flow, portrait, runs, self._linear[1](dt))
        return self._scene[1]

    def _new_flow(self, settings: Settings, values: Mapping[str, float]) -> Flow:
        loss, view = settings.training.loss, settings.view
        if self.slice_follows and len(moved := settled(loss, view.centre[None], values)):
            view = replace(view, centre=by_distance(moved, view.centre)[0])
        exactly = Training(loss, DormandPrince(1e-10))
        flows = [simulate(exactly, start, steps=_FLOW_STEPS, params=values) for start in settings.starts]
        points = search(loss, view, flows[-1].weights if settings.target is None else settings.target, values)
        return Flow(view, flow_portrait(loss, view, points, flows, values, _DENSITY), points[0] if points else None)


def _prepare(loss: Loss, view: View, values: Mapping[str, float]) -> None:
    """Compile the kernels that are otherwise first needed when a saddle appears or a run first comes to rest."""
    places = view.spread(np.random.default_rng(0).random((16, len(view.axes))))
    for lone in (True, False):
        assess(loss, places, {name: np.full(len(places), x) for name, x in values.items()}, np.inf, lone)
    if loss.size == 2:
        climb(loss, places, 1.0, view.limits, values)
