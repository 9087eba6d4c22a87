"""What a network with two inputs has learned."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dynamics.results import Result, show
from symbolic import Loss
from symbolic.formulas.names import by_name
from symbolic.formulas.numbers import Floats
from symbolic.loss import Params, weight_array
from symbolic.networks.backpropagation import NetworkObjective, outputs
from symbolic.readings.arrays import ArrayOps

_POINTS = 201


@dataclass(frozen=True, repr=False, eq=False)
class DecisionBoundary(Result):
    """`output[j, i]` is at `(x[i], y[j])`. Each hidden unit's line is a·x + b·y + c = 0, as `(a, b, c)`."""

    names: tuple[str, ...]
    x: Floats
    y: Floats
    output: Floats
    threshold: float
    lines: Floats
    inputs: Floats
    targets: Floats

    def __str__(self) -> str:
        return f"Decision boundary at output {show(self.threshold)}, with {len(self.lines)} hidden units' lines"


def has_decision_boundary(loss: Loss) -> bool:
    return (
        isinstance(loss.objective, NetworkObjective)
        and loss.objective.data.table.shape[1] == 3
        and loss.objective.layers[0].inputs == 2
    )


def decision_boundary(loss: Loss, weights: Any, *, params: Params = None) -> DecisionBoundary:
    """The output over the plane of inputs. The boundary lies midway between the lowest and highest target."""
    if not has_decision_boundary(loss):
        raise ValueError("A decision boundary is drawn for a network with two inputs and one output; give such a loss.")
    net = loss.subs(by_name(params, loss.parameters, complete=True)).objective
    assert isinstance(net, NetworkObjective)
    w = weight_array(weights, loss.size).reshape(loss.size)
    inputs, targets = net.data.numeric_table[:, :2], net.data.numeric_table[:, 2]
    margins = np.where(np.ptp(inputs, axis=0) > 0, np.ptp(inputs, axis=0), 1) * (0.4 if len(inputs) <= 4 else 0.1)
    x, y = np.linspace(inputs.min(axis=0) - margins, inputs.max(axis=0) + margins, _POINTS).T
    with np.errstate(all="ignore"):
        output = outputs(net.layers, ArrayOps(), w, np.stack(np.meshgrid(x, y), axis=-1))[..., 0]
    first = net.layers[0]
    lines = np.pad(first.block(w), ((0, 0), (0, 1 - first.bias))) if len(net.layers) > 1 else np.empty((0, 3))
    return DecisionBoundary(net.data.input_names, x, y, output, net.data.threshold, lines, inputs, targets)
