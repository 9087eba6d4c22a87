"""Grids with named axes, and what each name stands for in a run."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import sympy

from dynamics.runs.plans import require_memory
from dynamics.training import Training
from integrators.contract import Field, Method, Step, Value, label
from symbolic.formulas.names import name_of
from symbolic.formulas.numbers import Floats, floats
from symbolic.loss import Params, weight_array
from symbolic.networks.backpropagation import NetworkObjective


@dataclass(frozen=True, eq=False)
class Grid(Mapping[str, Floats]):
    """`grid["dt"]` lies along its own axis, so that the axes broadcast against each other, as in `sweep`."""

    axes: dict[str, Floats]

    def __getitem__(self, name: str) -> Floats:
        place = list(self.axes).index(name) if name in self.axes else None
        return self.axes[name].reshape([-1 if axis == place else 1 for axis in range(len(self.axes))])

    def __iter__(self) -> Iterator[str]:
        return iter(self.axes)

    def __len__(self) -> int:
        return len(self.axes)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))


def grid(**axes: Any) -> Grid:
    """Named axes, in order: `grid(dt=np.geomspace(0.01, 10, 200), beta=np.linspace(0, 1, 100))`."""
    return Grid({name_of(name): floats(values, name).ravel() for name, values in axes.items()})


@dataclass(frozen=True)
class WithOwnSteps(Method):
    """An explicit method with a step size for each weight: a symbol, or None for the common `dt`."""

    method: Method
    sizes: tuple[sympy.Symbol | None, ...]

    def init(self, field: Field, w: Value, dt: Value) -> Any:
        return self.method.init(field, w, dt)

    def step(self, field: Field, w: Value, state: Any, dt: Value) -> Step:
        sizes = field.ops.stack([dt if size is None else field.ops.const(size) for size in self.sizes])
        return self.method.step(field, w, state, sizes)._replace(elapsed=dt)


class Request(NamedTuple):
    training: Training
    starts: Floats
    dt: Any
    params: dict[Any, Any]


def _step_groups(training: Training) -> dict[str, range]:
    """`dt_2` is the step of layer 2, and `dt_a` that of the weight a."""
    groups = {f"dt_{name_of(w)}": range(i, i + 1) for i, w in enumerate(training.loss.weights)}
    if isinstance(net := training.loss.objective, NetworkObjective):
        groups |= {f"dt_{layer.number}": range(layer.offset, layer.offset + layer.size) for layer in net.layers}
    return groups


def spread(training: Training, start: Any, axes: Grid, dt: Any, params: Params) -> Request:
    """The arguments of the sweep over a grid."""
    loss, groups, values = training.loss, _step_groups(training), dict(params or {})
    weights, parameters = [name_of(w) for w in loss.weights], [name_of(x) for x in training.parameters]
    require_memory(np.prod(axes.shape, dtype=float) * (2 * loss.size + 8), "use a coarser grid")
    starts = weight_array(start, loss.size, "the start").reshape(loss.size)
    sizes: list[sympy.Symbol | None] = [None] * loss.size
    for name in sorted(axes, key=lambda name: name == "scale"):
        if name == "dt":
            dt = axes[name]
        elif name in parameters:
            values[name] = axes[name]
        elif name in weights:
            starts = np.where(np.arange(loss.size) == weights.index(name), axes[name][..., None], starts)
        elif name == "scale":
            starts = starts * axes[name][..., None]
        elif name in groups:
            values[name] = axes[name]
            sizes[groups[name].start : groups[name].stop] = [sympy.Symbol(name, positive=True)] * len(groups[name])
        else:
            choices = ", ".join(["dt", "scale", *parameters, *weights[:9], *list(groups)[-4:]])
            raise ValueError(f"An axis cannot be {name!r}; choose from names such as {choices}.")
    if any(sizes):
        tableau = getattr(training.method, "tableau", None)
        if getattr(training.method, "natural_dt", None) or (tableau and any(row[i] for i, row in enumerate(tableau.a))):
            raise ValueError(f"{label(training.method)} has one step for all the weights; use an explicit method.")
        training, dt = (
            replace(training, method=WithOwnSteps(training.method, tuple(sizes))),
            1 if dt is None and all(sizes) else dt,
        )
    return Request(training, starts, dt, values)
