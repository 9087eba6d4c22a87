"""A fully connected network."""

import itertools
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from symbolic.data.dataset import Dataset
from symbolic.formulas.names import name_of, symbols_by_name
from symbolic.formulas.numbers import Floats, exact, floats, whole
from symbolic.loss import MAX_SYMBOLIC_TERMS, Loss, evaluate
from symbolic.networks.activations import Softmax, activation
from symbolic.networks.backpropagation import NetworkObjective, outputs
from symbolic.networks.costs import cost_after
from symbolic.networks.layers import Layer
from symbolic.networks.penalties import Penalty
from symbolic.readings.expressions import ExpressionOps
from symbolic.readings.trees import vector

MAX_WEIGHTS = 10_000_000
MAX_LAYERS = 100


class Network:
    """`Network([2, 2, 1], ["tanh", "identity"])` has two inputs, two tanh units and one linear output.

    `activations` is one activation for every layer, or one a layer. Weights go layer by layer and row by
    row, each row's inputs and then its bias.
    """

    def __init__(self, sizes: Sequence[int], activations: Any = "identity", bias: bool = True) -> None:
        self.sizes = tuple(whole(size, "A layer's size") for size in sizes)
        depth = len(self.sizes) - 1
        if not 1 <= depth <= MAX_LAYERS:
            raise ValueError(
                f"A network has 1 to {MAX_LAYERS} layers; give sizes from inputs to outputs, as in [2, 1]."
            )
        given = list(activations) if isinstance(activations, list | tuple) else [activations] * depth
        if len(given) != depth:
            raise ValueError(f"There are {depth} layers but {len(given)} activations; give one, or one a layer.")
        layers: list[Layer] = []
        self.size = 0
        for (inputs, units), chosen in zip(itertools.pairwise(self.sizes), given, strict=True):
            layers.append(Layer(len(layers) + 1, inputs, units, bool(bias), activation(chosen), self.size))
            self.size += layers[-1].size
            if units == 1 and isinstance(layers[-1].activation, Softmax):
                raise ValueError("The softmax of one unit is always 1; use logistic, or two or more units.")
        if self.size > MAX_WEIGHTS:
            raise ValueError(f"The network has {self.size:,} weights and the limit is {MAX_WEIGHTS:,}; shrink it.")
        self.layers = tuple(layers)

    @cached_property
    def weights(self) -> tuple[sympy.Symbol, ...]:
        return tuple(symbol for layer in self.layers for symbol in layer.symbols())

    @property
    def _parameters(self) -> dict[str, sympy.Symbol]:
        return symbols_by_name(symbol for layer in self.layers for symbol in layer.activation.parameters)

    def loss(self, data: Dataset, cost: Any = "half_squared_error", penalty: Penalty | None = None) -> Loss:
        """U = the mean of the cost over the data's rows, plus the penalty."""
        widths = (data.inputs.shape[1], data.targets.shape[1])
        if widths != (self.sizes[0], self.sizes[-1]):
            raise ValueError(
                f"The data have {widths[0]} input(s) and {widths[1]} target(s), but the network's sizes are "
                f"{list(self.sizes)}; make its first size {widths[0]} and its last {widths[1]}."
            )
        if not isinstance(penalty, Penalty | None):
            raise ValueError(f"{penalty!r} is not a penalty; give L1(strength), L2(strength) or their sum.")
        chosen = cost_after(self.layers[-1].activation, cost)
        if chosen.fused and not data.expressions and not np.all(abs(data.targets.astype(float) - 0.5) <= 0.5):
            raise ValueError(
                "Cross entropy needs targets from 0 to 1; give a gate (0, 1), or read labels with classes=True."
            )
        return Loss(NetworkObjective(self.layers, data, chosen, penalty))

    def outputs(self, weights: Any, inputs: Any, params: Mapping[Any, Any] | None = None) -> Floats:
        """The network's outputs, one row for each row of inputs."""
        rows = floats(inputs.inputs if isinstance(inputs, Dataset) else inputs, "the inputs")
        known = self._parameters
        needed = {key: value for key, value in (params or {}).items() if name_of(key) in known}
        matrix = rows.reshape(-1, self.sizes[0])
        return evaluate(
            lambda ops, w: outputs(self.layers, ops, w, matrix), [weights], self.size, known.values(), needed
        )

    def output_formulas(self, weights: Sequence[Any], inputs: Any) -> sympy.ImmutableMatrix:
        """As `outputs`, in SymPy. Weights and inputs may hold symbols, such as the network's own `.weights`."""
        rows = np.array(inputs.inputs if isinstance(inputs, Dataset) else inputs, dtype=object, ndmin=2)
        w = vector(map(exact, getattr(weights, "weights", weights)))
        if len(w) != self.size or rows.shape[1:] != self.sizes[:1]:
            raise ValueError(
                f"The network has {self.size} weight(s) and {self.sizes[0]} input(s), not {len(w)} and "
                f"{rows.shape[-1]}; give one value or symbol for each."
            )
        if self.size * len(rows) > MAX_SYMBOLIC_TERMS:
            raise ValueError(f"Formulas take up to {MAX_SYMBOLIC_TERMS:,} weights × rows; use .outputs for numbers.")
        ops = ExpressionOps(self._parameters)
        return sympy.ImmutableMatrix(outputs(self.layers, ops, w, np.frompyfunc(exact, 1, 1)(rows)))

    def initial_weights(
        self, scheme: str = "glorot", *, seed: int = 0, scale: float = 1.0, count: int | None = None
    ) -> Floats:
        """Random weights: one vector, or `count` rows of them.

        `glorot` is uniform with variance 2/(inputs + units) and `he` normal with variance 2/inputs; both
        have zero biases. `normal` has variance 1, biases included. `scale` multiplies each.
        """
        if scheme not in ("glorot", "he", "normal"):
            raise ValueError(f"There is no initialisation named {scheme!r}; choose glorot, he or normal.")
        random = np.random.default_rng(seed)
        shape = (self.size,) if count is None else (whole(count, "count"), self.size)
        weights = random.uniform(-1, 1, shape) if scheme == "glorot" else random.normal(size=shape)
        for layer in self.layers if scheme != "normal" else ():
            block = layer.block(weights)
            block *= math.sqrt(6 / (layer.inputs + layer.units) if scheme == "glorot" else 2 / layer.inputs)
            block[..., layer.inputs :] = 0
        return scale * weights

    def __repr__(self) -> str:
        activations = [layer.activation.name for layer in self.layers]
        return f"Network({list(self.sizes)}, {activations}, bias={self.layers[0].bias})"
