"""Tangents that are recorded once and replayed for many directions, so that they share one forward pass."""

import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from symbolic.formulas.numbers import Floats
from symbolic.readings.arrays import ArrayOps
from symbolic.readings.duals import directional
from symbolic.readings.ops import Ops, Value


class _Tape:
    def __init__(self) -> None:
        self.steps: list[tuple[Callable[..., Any], tuple[Any, ...]]] = []

    def record(self, function: Callable[..., Any], *args: Any) -> "Deferred":
        self.steps.append((function, tuple(x.settled() if isinstance(x, Deferred) else x for x in args)))
        return Deferred(self, len(self.steps))

    def player(self, result: "Deferred") -> Callable[[Floats], Floats]:
        """Slot 0 is the direction, and sets the precision. A value is let go after its last use."""
        end = result.settled().slot
        last_use = {
            x.slot: slot for slot, (_, args) in enumerate(self.steps, 1) for x in args if isinstance(x, Deferred)
        }

        @cache
        def steps_in(dtype: Any) -> list[tuple[Callable[..., Any], list[Any]]]:
            def cast(x: Any) -> Any:
                return x.astype(dtype, copy=False) if getattr(x, "dtype", None) == np.float64 else x

            return [(function, list(map(cast, args))) for function, args in self.steps[:end]]

        def play(direction: Floats) -> Floats:
            values = {0: direction}
            steps = steps_in(np.float32 if getattr(direction, "dtype", None) == np.float32 else np.float64)
            for slot, (function, args) in enumerate(steps, 1):
                values[slot] = function(*(values[x.slot] if isinstance(x, Deferred) else x for x in args))
                for used in args:
                    if isinstance(used, Deferred) and last_use[used.slot] == slot:
                        values.pop(used.slot, None)
            return values[end]

        return play


class Deferred:
    """`factor` times a recorded array. Factors are gathered, so that a chain of them costs one pass when replayed."""

    __array_ufunc__ = None

    def __init__(self, tape: _Tape, slot: int, factor: Any = None) -> None:
        self.tape, self.slot, self.factor = tape, slot, factor
        self._settled: Deferred | None = None

    def settled(self) -> "Deferred":
        if self.factor is not None and self._settled is None:
            self._settled = self.tape.record(operator.mul, Deferred(self.tape, self.slot), self.factor)
        return self._settled or self

    def __mul__(self, other: Any) -> "Deferred":
        return Deferred(self.tape, self.slot, other if self.factor is None else self.factor * other)

    def __add__(self, other: Any) -> "Deferred":
        if isinstance(other, Deferred) and other.slot == self.slot:
            return Deferred(self.tape, self.slot, sum(1 if x.factor is None else x.factor for x in (self, other)))
        return self.tape.record(operator.add, self, other)

    __rmul__, __radd__ = __mul__, __add__

    def __neg__(self) -> "Deferred":
        return self * -1

    def __truediv__(self, other: Any) -> "Deferred":
        return self.__mul__(1 / other)

    def __matmul__(self, other: Any) -> "Deferred":
        return self.tape.record(operator.matmul, self, other)

    def __rmatmul__(self, other: Any) -> "Deferred":
        return self.tape.record(operator.matmul, other, self)

    def __getitem__(self, index: Any) -> "Deferred":
        return self.tape.record(operator.getitem, self, index)

    def reshape(self, *shape: Any) -> "Deferred":
        return self.tape.record(lambda x: x.reshape(*shape), self)

    def swapaxes(self, first: int, second: int) -> "Deferred":
        return self.tape.record(np.swapaxes, self, first, second)

    def sum(self, axis: Any = None, keepdims: bool = False) -> "Deferred":
        return self.tape.record(lambda x: x.sum(axis=axis, keepdims=keepdims), self)


class _RecordingOps(ArrayOps):
    def __init__(self, params: Any, tape: _Tape) -> None:
        super().__init__(params)
        self.tape = tape

    def _lifted(self, function: Callable[..., Any], *args: Any) -> Value:
        return self.tape.record(function, *args) if any(isinstance(x, Deferred) for x in args) else function(*args)

    def primitive(self, name: str, *args: Value) -> Value:
        return self._lifted(lambda *values: ArrayOps.primitive(self, name, *values), *args)

    def concatenate(self, parts: Sequence[Value]) -> Value:
        return self._lifted(lambda *values: np.concatenate(values, axis=-1), *parts)


def derivative_at(params: Any, function: Callable[[Ops, Value], Value], x: Floats) -> Callable[[Floats], Floats]:
    """The derivative of a network's `function(ops, x)`, as a function of the direction."""
    tape = _Tape()
    result = directional(_RecordingOps(params, tape), function, x, Deferred(tape, 0))
    return tape.player(result) if isinstance(result, Deferred) else lambda direction: 0 * direction
