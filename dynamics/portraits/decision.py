"""What a network has learned, over its two inputs or over two hidden units."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dynamics.results import Result, show
from symbolic import Loss
from symbolic.formulas.names import by_name
from symbolic.formulas.numbers import Floats, whole
from symbolic.loss import Params, weight_array
from symbolic.networks.backpropagation import NetworkObjective, outputs
from symbolic.readings.arrays import ArrayOps

_POINTS = 201


@dataclass(frozen=True, repr=False, eq=False)
class DecisionBoundary(Result):
    """`output[j, i]` is at `(x[i], y[j])`. Each hidden unit's line is a·x + b·y + c = 0, as `(a, b, c)`.

    `inputs` holds the rows as they lie in this plane, and `rows` as they are in the data.
    """

    names: tuple[str, ...]
    x: Floats
    y: Floats
    output: Floats
    threshold: float
    lines: Floats
    inputs: Floats
    targets: Floats
    rows: Floats
    layer: int

    def __str__(self) -> str:
        plane = f"Decision boundary over {' and '.join(self.names)} at output {show(self.threshold)}"
        return plane + f", with {len(self.lines)} hidden units' lines" * bool(len(self.lines))


def has_decision_boundary(loss: Loss, layer: int = 1) -> bool:
    net = loss.objective
    return (
        isinstance(net, NetworkObjective)
        and layer in range(1, len(net.layers) + 1)
        and (net.layers[layer - 1].inputs, net.layers[-1].units) == (2, 1)
    )


def decision_boundary(loss: Loss, weights: Any, *, layer: int = 1, params: Params = None) -> DecisionBoundary:
    """The output over the plane that `layer` reads: the inputs, or for layer 2 the two hidden units before it.

    The boundary lies midway between the lowest and highest target.
    """
    if not has_decision_boundary(loss, layer := whole(layer, "layer")):
        raise ValueError(
            f"A decision boundary is drawn for a network with one output and two inputs to layer {layer}; "
            "give such a loss, or another layer."
        )
    net = loss.subs(by_name(params, loss.parameters, complete=True)).objective
    assert isinstance(net, NetworkObjective)
    w = weight_array(weights, loss.size).reshape(loss.size)
    before, after = net.layers[: layer - 1], net.layers[layer - 1 :]
    rows, targets = net.data.numeric_table[:, :-1], net.data.numeric_table[:, -1]
    with np.errstate(all="ignore"):
        inputs = outputs(before, ArrayOps(), w, rows)
        spans = np.ptp(inputs, axis=0)
        margins = np.where(spans > 1e-9 * abs(inputs).max(axis=0), spans, 1) * (0.4 if len(inputs) <= 4 else 0.1)
        x, y = np.linspace(inputs.min(axis=0) - margins, inputs.max(axis=0) + margins, _POINTS).T
        output = outputs(after, ArrayOps(), w, np.stack(np.meshgrid(x, y), axis=-1))[..., 0]
    lines = np.pad(after[0].block(w), ((0, 0), (0, 1 - after[0].bias))) if len(after) > 1 else np.empty((0, 3))
    names = ("hidden unit 1", "hidden unit 2") if before else net.data.input_names
    return DecisionBoundary(names, x, y, output, net.data.threshold, lines, inputs, targets, rows, layer)
