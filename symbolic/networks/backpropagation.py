"""The chain rule through a network, written once for every reading."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import sympy

from symbolic.data.dataset import Dataset
from symbolic.formulas.functions import plain
from symbolic.networks.costs import Cost
from symbolic.networks.elementwise import Elementwise, X
from symbolic.networks.layers import Layer
from symbolic.networks.penalties import Penalty
from symbolic.readings.ops import Batch, Ops, Value

# Sees each intermediate (its letter, its layer, its value) and may put a name in its place.
Note = Callable[[str, int, Value], Value]


def _unnoted(letter: str, layer: int, value: Value) -> Value:
    return value


@dataclass(frozen=True, eq=False)
class NetworkObjective:
    """The mean cost over the data, plus the penalty. Matrices have one row a sample."""

    layers: tuple[Layer, ...]
    data: Dataset
    cost: Cost
    penalty: Penalty | None

    @property
    def size(self) -> int:
        return sum(layer.size for layer in self.layers)

    @property
    def rows(self) -> int:
        return len(self.data)

    @cached_property
    def weights(self) -> tuple[sympy.Symbol, ...]:
        return tuple(symbol for layer in self.layers for symbol in layer.symbols())

    @property
    def _parts(self) -> list[Elementwise]:
        return [*(layer.activation for layer in self.layers), self.cost, *filter(None, [self.penalty])]

    @property
    def formulas(self) -> list[sympy.Expr]:
        return [part.formula for part in self._parts]

    @property
    def symbols(self) -> list[sympy.Expr]:
        return [*self.data.expressions, *(symbol for part in self._parts for symbol in part.parameters)]

    @property
    def is_nonnegative(self) -> bool:
        parts = [*([] if self.cost.pulls_to_target else [self.cost]), *filter(None, [self.penalty])]
        return all(part.formula.is_nonnegative for part in parts)

    @property
    def is_convex(self) -> bool:
        linear = self.cost.fused or self.layers[0].activation.slope == 1
        return len(self.layers) == 1 and linear and self.cost.pulls_to_target and self.is_nonnegative

    @property
    def is_quadratic(self) -> bool:
        slopes = [self.cost.slope, *([self.penalty.slope] if self.penalty else [])]
        linear = len(self.layers) == 1 and not self.cost.fused and not self.layers[0].activation.slope.has(X)
        return linear and all(slope.is_polynomial(X) and not slope.diff(X).has(X) for slope in map(plain, slopes))

    def subs(self, values: Mapping[str, sympy.Expr]) -> "NetworkObjective":
        layers = tuple(replace(layer, activation=layer.activation.subs(values)) for layer in self.layers)
        penalty = self.penalty and self.penalty.subs(values)
        return NetworkObjective(layers, self.data.subs(values), self.cost.subs(values), penalty)

    def on_symbols(self) -> "NetworkObjective":
        """The same network on one row of symbols: what holds for it holds for any data."""
        inputs, targets = (
            [sympy.Symbol(f"{name} {i}", real=True) for i in range(part.shape[1])]
            for name, part in (("input", self.data.inputs), ("target", self.data.targets))
        )
        return replace(self, data=Dataset([inputs], [targets]))

    def value(self, ops: Ops, w: Value, batch: Batch | None = None) -> Value:
        mean = ops.mean_over_rows(lambda rows: self.total_cost(ops, w, rows), self._table(ops), batch)
        if not self.penalty:
            return mean
        return mean + self.penalty.read(ops, [self.penalty.formula], w)[0].sum(axis=-1)

    def gradient(self, ops: Ops, w: Value, batch: Batch | None = None) -> Value:
        mean = ops.mean_over_rows(lambda rows: self.total_slope(ops, w, rows), self._table(ops), batch)
        return mean + self.penalty.read(ops, [self.penalty.slope], w)[0] if self.penalty else mean

    def _table(self, ops: Ops) -> Any:
        return self.data.table if ops.is_exact else self.data.numeric_table

    def _split(self, rows: Value) -> tuple[Value, Value]:
        return rows[:, : self.layers[0].inputs], rows[:, self.layers[0].inputs :]

    def _activates(self, layer: Layer) -> bool:
        return not (self.cost.fused and layer is self.layers[-1])

    def total_cost(self, ops: Ops, w: Value, rows: Value, note: Note = _unnoted) -> Value:
        signal, targets = self._split(rows)
        for layer in self.layers:
            signal = note("z", layer.number, layer.sums(w, signal))
            if self._activates(layer):
                signal = note("a", layer.number, layer.activation.forward(ops, signal))
        return self.cost.values(ops, signal, targets).sum(axis=(-2, -1))

    def total_slope(self, ops: Ops, w: Value, rows: Value, note: Note = _unnoted) -> Value:
        signal, targets = self._split(rows)
        tape = []
        for layer in self.layers:
            inputs, signal, pullback = signal, note("z", layer.number, layer.sums(w, signal)), None
            if self._activates(layer):
                outputs, pullback = layer.activation.linearise(ops, signal)
                signal = note("a", layer.number, outputs)
            tape.append((layer, inputs, pullback))
        slopes = note("r", len(self.layers), self.cost.slopes(ops, signal, targets))
        blocks = []
        for layer, inputs, pullback in reversed(tape):
            deltas = note("delta", layer.number, pullback(slopes) if pullback else slopes)
            blocks.append(layer.weight_slopes(ops, deltas, inputs))
            if layer.number > 1:
                slopes = layer.input_slopes(w, deltas)
        return ops.concatenate(blocks[::-1])

    def __str__(self) -> str:
        sizes = "-".join(map(str, [self.layers[0].inputs, *(layer.units for layer in self.layers)]))
        activations = ", ".join(layer.activation.name for layer in self.layers)
        bias = "" if self.layers[0].bias else "; no bias"
        penalty = f" + {self.penalty}" if self.penalty else ""
        return f"{sizes} network ({activations}{bias}), {self.cost}{penalty}, {self.rows} row{'s' * (self.rows > 1)}"


def outputs(layers: tuple[Layer, ...], ops: Ops, w: Value, inputs: Value) -> Value:
    for layer in layers:
        inputs = layer.activation.forward(ops, layer.sums(w, inputs))
    return inputs
