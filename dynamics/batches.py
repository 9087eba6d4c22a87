"""The order of samples: which rows each step uses.

Rows are a function of the step's number and the run's key alone, so a seeded run does not depend on
lanes or threads.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from symbolic import Dataset, Loss
from symbolic.formulas.numbers import whole
from symbolic.networks.backpropagation import NetworkObjective
from symbolic.readings.ops import Batch, Ops, Value
from symbolic.readings.randomness import permuted, uniform


@dataclass(frozen=True)
class Batches:
    size: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", whole(self.size, "The batch size"))

    def check(self, loss: Loss) -> None:
        if not isinstance(loss.objective, NetworkObjective):
            raise ValueError(
                "A formula or a PyTorch loss has no rows to take batches of; use network.loss(data), or the full batch."
            )
        if self.size > loss.objective.rows:
            raise ValueError(f"A batch of {self.size} is more than the {loss.objective.rows} rows; use a smaller one.")

    def arranged(self, loss: Loss) -> Loss:
        """The loss whose rows `batch` counts."""
        return loss

    def batch(self, ops: Ops, rows: int, step: Value, key: Value) -> Batch:
        raise NotImplementedError

    def steps_per_epoch(self, rows: int) -> int:
        return math.ceil(rows / self.size)

    def _place(self, ops: Ops, rows: int, step: Value) -> tuple[Value, Value, Value]:
        """The step's epoch, its first position in that epoch, and its count of rows."""
        epoch = ops.primitive("floor", step / self.steps_per_epoch(rows))
        first = (step - epoch * self.steps_per_epoch(rows)) * self.size
        return epoch, first, ops.minimum(rows - first, self.size) if rows % self.size else self.size


@dataclass(frozen=True)
class Cyclic(Batches):
    """The rows in turn, in the data's order or in `order`. An epoch's last batch may be smaller."""

    order: Sequence[int] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.order is not None:
            object.__setattr__(self, "order", tuple(whole(row, "A row's number", 0) for row in self.order))

    def check(self, loss: Loss) -> None:
        super().check(loss)
        if self.order is not None and sorted(self.order) != list(range(loss.objective.rows)):
            raise ValueError(f"The order is not one of all the rows; list each of 0 to {loss.objective.rows - 1} once.")

    def arranged(self, loss: Loss) -> Loss:
        if self.order is None or not isinstance(loss.objective, NetworkObjective):
            return loss
        data, order = loss.objective.data, list(self.order)
        return Loss(replace(loss.objective, data=Dataset(data.inputs[order], data.targets[order])))

    def batch(self, ops: Ops, rows: int, step: Value, key: Value) -> Batch:
        _, first, count = self._place(ops, rows, step)
        return Batch(self.size, count, lambda position: first + position)


@dataclass(frozen=True)
class Random(Batches):
    """`size` distinct rows, drawn afresh at each step."""

    def batch(self, ops: Ops, rows: int, step: Value, key: Value) -> Batch:
        draw = uniform(ops, key, step)
        return Batch(self.size, self.size, lambda position: permuted(ops, draw, rows, position, self.size))


@dataclass(frozen=True)
class Shuffled(Batches):
    """Every row once an epoch, in a new random order each time. An epoch's last batch may be smaller."""

    def batch(self, ops: Ops, rows: int, step: Value, key: Value) -> Batch:
        epoch, first, count = self._place(ops, rows, step)
        draw = uniform(ops, key, epoch)
        return Batch(self.size, count, lambda position: permuted(ops, draw, rows, first + position, rows))
