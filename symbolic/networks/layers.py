"""A dense layer, and where its weights lie in the weight vector."""

from dataclasses import dataclass

import sympy

from symbolic.networks.activations import Activation
from symbolic.readings.ops import Ops, Value


@dataclass(frozen=True)
class Layer:
    """Its weights go row by row: each unit's inputs, then its bias."""

    number: int
    inputs: int
    units: int
    bias: bool
    activation: Activation
    offset: int

    @property
    def size(self) -> int:
        return self.units * (self.inputs + self.bias)

    def symbols(self) -> list[sympy.Symbol]:
        """`w2_1_3` is the weight of layer 2, row 1, column 3, and `b2_1` that row's bias."""
        names = []
        for row in range(1, self.units + 1):
            names += [f"w{self.number}_{row}_{column + 1}" for column in range(self.inputs)]
            names += [f"b{self.number}_{row}"] * self.bias
        return [sympy.Symbol(name, real=True) for name in names]

    def block(self, w: Value) -> Value:
        """This layer's weights as a matrix, with the biases as its last column."""
        return w[..., self.offset : self.offset + self.size].reshape(*w.shape[:-1], self.units, -1)

    def sums(self, w: Value, inputs: Value) -> Value:
        columns = self.block(w).swapaxes(-1, -2)
        product = inputs @ columns[..., : self.inputs, :]
        return product + columns[..., self.inputs :, :] if self.bias else product

    def input_slopes(self, w: Value, deltas: Value) -> Value:
        return deltas @ self.block(w)[..., : self.inputs]

    def weight_slopes(self, ops: Ops, deltas: Value, inputs: Value) -> Value:
        """Summed over the rows."""
        by_unit = deltas.swapaxes(-1, -2)
        block = by_unit @ inputs
        if self.bias:
            block = ops.concatenate([block, by_unit.sum(axis=-1, keepdims=True)])
        return block.reshape(*block.shape[:-2], self.size)
