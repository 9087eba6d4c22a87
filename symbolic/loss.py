"""The loss U(w), as SymPy formulas and as numbers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import sympy

from symbolic.derivation import Derivation, derive
from symbolic.formulas import stable
from symbolic.formulas.names import alphabetical, by_name, name_of, substitute, symbols_by_name
from symbolic.formulas.numbers import Floats, exact, floats
from symbolic.formulas.objective import FormulaObjective
from symbolic.formulas.printing import indices
from symbolic.networks.backpropagation import NetworkObjective
from symbolic.readings.arrays import ArrayOps
from symbolic.readings.deferred import derivative_at
from symbolic.readings.duals import directional
from symbolic.readings.expressions import ExpressionOps
from symbolic.readings.ops import Batch, Ops, Value
from symbolic.readings.trees import vector

Params = Mapping[Any, Any] | None

MAX_SYMBOLIC_TERMS = 100_000  # entries times rows of a SymPy result
MAX_DENSE_WEIGHTS = 5_000
_VALUES_A_CALL = 500_000  # weights times rows, over the directions that one call of hvp takes at once
_KEPT_ACTIVATIONS = 60_000_000  # about 3 GB, and half as much again in single precision


class Objective(Protocol):
    """What a loss is made of: a formula, a network on data, or a PyTorch model."""

    @property
    def size(self) -> int: ...
    @property
    def rows(self) -> int: ...
    @property
    def weights(self) -> tuple[sympy.Symbol, ...]: ...
    @property
    def symbols(self) -> Sequence[sympy.Expr]: ...
    @property
    def formulas(self) -> Sequence[sympy.Expr]:
        """Those that it evaluates; none if another library does the arithmetic."""

    def subs(self, values: Mapping[str, sympy.Expr]) -> "Objective": ...
    def value(self, ops: Ops, w: Value, batch: Batch | None = None) -> Value: ...
    def gradient(self, ops: Ops, w: Value, batch: Batch | None = None) -> Value: ...


class Loss:
    """`Loss("(w^2 - mu)^2 / 4", weights=["w"])`, from text or a SymPy expression, or `Network.loss(data)`.

    Symbols that are not weights are `parameters`. Without `weights`, every symbol is a weight, in
    alphabetical order. The numeric methods take weights of shape `(..., n)`, and `params=` by name.
    """

    def __init__(self, formula: Any, weights: Any = None) -> None:
        self.objective: Objective = formula if hasattr(formula, "formulas") else FormulaObjective.of(formula, weights)
        self.size = self.objective.size
        self.parameters = alphabetical(symbols_by_name(self.objective.symbols).values())
        formulas = self.objective.formulas
        self.is_opaque = not formulas  # it has only the NumPy reading
        self.has_kinks = any(stable.kinks_of(formula) or formula.has(sympy.atan2) for formula in formulas)
        self.can_saturate = any(map(stable.can_saturate, formulas))
        self.is_partial = self.is_opaque or any(map(stable.is_partial, formulas))
        self.refuse_clash(self.parameters, "a parameter")

    @property
    def weights(self) -> tuple[sympy.Symbol, ...]:
        """The symbols, in the order that all vectors of weights follow."""
        return self.objective.weights

    @property
    def is_quadratic(self) -> bool:
        """Whether the Hessian is the same everywhere."""
        if isinstance(self.objective, NetworkObjective):
            return self.objective.is_quadratic
        return (
            not self.is_opaque
            and bool(self.expr.is_polynomial(*self.weights))
            and not self.hessian.free_symbols & set(self.weights)
        )

    def refuse_clash(self, symbols: Iterable[sympy.Symbol], role: str) -> None:
        """Refuse symbols that share a name with a weight."""
        for symbol in symbols:
            if self.is_opaque or (isinstance(self.objective, NetworkObjective) and not indices(symbol)):
                continue  # spares a large network the making of its symbols
            if name_of(symbol) in map(name_of, self.weights):
                raise ValueError(f"{symbol} names both a weight and {role}; rename one of them.")

    @cached_property
    def expr(self) -> sympy.Expr:
        """U."""
        if isinstance(self.objective, FormulaObjective):
            return self.objective.expression
        return self.objective.value(*self._symbolic(self.size))

    @cached_property
    def flow(self) -> sympy.ImmutableMatrix:
        """dw/dt = -∇U, as a column."""
        return sympy.ImmutableMatrix(list(-self.objective.gradient(*self._symbolic(self.size))))

    @cached_property
    def hessian(self) -> sympy.ImmutableMatrix:
        """The second derivatives of U, as a SymPy matrix."""
        return sympy.ImmutableMatrix(self.read_hessian(*self._symbolic(self.size**2)))

    @cached_property
    def derivation(self) -> Derivation:
        """The steps from the loss to its flow. Print it, or take its `.latex`."""
        self._symbolic(self.size, rows=1)
        assert isinstance(self.objective, NetworkObjective | FormulaObjective)
        return derive(self.objective, lambda: self.flow)

    def _symbolic(self, entries: int, rows: int | None = None) -> tuple[Ops, Value]:
        if self.is_opaque:
            raise ValueError(
                "A PyTorch loss has no formulas; use the numbers from .value(w), .gradient(w) and .hvp(w, v)."
            )
        terms = entries * (rows or self.objective.rows)
        if terms > MAX_SYMBOLIC_TERMS:
            raise ValueError(
                f"This formula would have about {terms:,} terms and the limit is {MAX_SYMBOLIC_TERMS:,}; "
                "use the numbers from .value(w), .gradient(w) and .hvp(w, v)."
            )
        return ExpressionOps({name_of(symbol): symbol for symbol in self.parameters}), vector(self.weights)

    def read_hessian(
        self, ops: Ops, w: Value, gradient: Callable[[Ops, Value], Value] | None = None
    ) -> list[list[Value]]:
        """The Hessian's rows in any reading: the gradient's derivative along each weight."""
        gradient = gradient or self.objective.gradient
        rows = []
        for index in range(self.size):
            direction = np.broadcast_to(ops.array(np.eye(1, self.size, index)[0]), w.shape, subok=True)
            rows.append(ops.unstack(directional(ops, gradient, w, direction)))
        return rows

    def value(self, w: Any, params: Params = None) -> Any:
        """U at `w`."""
        return evaluate(self.objective.value, [w], self.size, self.parameters, params)

    def gradient(self, w: Any, params: Params = None) -> Floats:
        """∇U at `w`."""
        return evaluate(self.objective.gradient, [w], self.size, self.parameters, params)

    def hvp(self, w: Any, v: Any, params: Params = None) -> Floats:
        """The Hessian at `w` times `v`, without forming the Hessian."""

        def product(ops: Ops, w: Value, v: Value) -> Value:
            return directional(ops, self.objective.gradient, w, v)

        return evaluate(product, [w, v], self.size, self.parameters, params)

    def hessian_operator(self, w: Any, params: Params = None) -> Callable[[Floats], Floats]:
        """v ↦ H(w)·v, for many v. They share one forward pass, unless keeping it would take gigabytes.

        A network answers a float32 `v` in single precision, which is about twice as fast.
        """
        net, w = self.objective, weight_array(w, self.size)
        if hasattr(net, "hessian_operator"):
            return net.hessian_operator(w)  # type: ignore[no-any-return]
        if (
            isinstance(net, NetworkObjective)
            and net.rows * sum(layer.units for layer in net.layers) <= _KEPT_ACTIVATIONS
        ):
            shared: Any = evaluate(
                lambda ops, w: derivative_at(ops.params, net.gradient, w), [w], self.size, self.parameters, params
            )
            return shared  # type: ignore[no-any-return]
        return lambda v: self.hvp(w, v, params)

    def is_on_kink(self, w: Floats, params: Params = None) -> bool:
        """Whether the loss, its gradient or its curvature jumps here, so that there is no Hessian."""
        if not self.has_kinks:
            return False
        direction, probe = np.random.default_rng(0).uniform(0.5, 1, (2, self.size)) * np.cos(2.4 * np.arange(self.size))
        near = w + 1e-10 * np.maximum(1, abs(w)) * direction * [[0], [1], [-1]]
        slopes, products = self.gradient(near, params), self.hvp(near, probe, params)
        scale = 1e-6 * (1 + abs(products[0]).max())
        values = self.value(near, params)
        return not (
            np.ptp(values) <= 1e-6 * (1 + abs(values[0]) + abs(slopes[0] * np.maximum(1, abs(w))).sum())
            and abs(products - products[0]).max() <= scale
            and abs(slopes - slopes[0]).max() <= 1e-2 * scale * max(1, abs(w).max())
        )

    def hessian_at(self, w: Any, params: Params = None) -> Floats:
        """The Hessian as numbers, of shape `(..., n, n)`."""
        if self.size > MAX_DENSE_WEIGHTS:
            raise ValueError(
                f"A Hessian takes up to {MAX_DENSE_WEIGHTS:,} weights, not {self.size:,}; use sharpness or .hvp(w, v)."
            )
        w = weight_array(w, self.size)[..., None, :]
        calls = min(self.size, 1 + w.size * self.size * self.objective.rows // _VALUES_A_CALL)
        matrix = np.concatenate([self.hvp(w, part, params) for part in np.array_split(np.eye(self.size), calls)], -2)
        return (matrix + matrix.swapaxes(-1, -2)) / 2

    def eigenvalues_at(self, w: Any, params: Params = None) -> Floats:
        """The Hessian's eigenvalues, ascending along the last axis; NaN where it is not finite."""
        hessians = self.hessian_at(w, params)
        finite = np.asarray(np.isfinite(hessians).all(axis=(-2, -1)))[..., None]
        return np.where(finite, np.linalg.eigvalsh(np.where(finite[..., None], hessians, 0)), np.nan)

    def subs(self, mapping: Mapping[Any, Any]) -> "Loss":
        """A new loss with values, by name, for parameters. A weight that is given a value is frozen."""
        if not mapping:
            return self
        freezes = not set(map(name_of, mapping)) <= set(map(name_of, self.parameters))
        known = (*self.parameters, *self.weights) if freezes else self.parameters
        values = {name: exact(value) for name, value in by_name(mapping, known).items()}
        if freezes:
            return Loss(substitute(self.expr, values), [w for w in self.weights if name_of(w) not in values])
        return Loss(self.objective.subs(values))

    def __repr__(self) -> str:
        parameters = f"; parameters {', '.join(map(str, self.parameters))}" if self.parameters else ""
        return f"Loss({self.objective}; {self.size} weight{'s' * (self.size > 1)}{parameters})"


def weight_array(values: Any, size: int, what: str = "the weights") -> Floats:
    """Floats of shape `(..., size)`."""
    array = np.atleast_1d(floats(getattr(values, "weights", values), what))
    if array.shape[-1] != size:
        raise ValueError(
            f"The loss has {size} weight{'s' * (size > 1)}, but {what} came in shape {array.shape}; "
            f"make the last axis {size} long."
        )
    return array


def evaluate(
    function: Callable[..., Value], points: Sequence[Any], size: int, parameters: Iterable[sympy.Symbol], params: Params
) -> Floats:
    """`function(ops, *points)` in the NumPy reading, after checking what the user gave."""
    values = {name: floats(x, name)[()] for name, x in by_name(params, parameters, complete=True).items()}
    if any(np.ndim(value) for value in values.values()):
        raise ValueError("Here each parameter takes one number; for arrays of them, use sweep.")
    with np.errstate(all="ignore"):
        arrays = np.broadcast_arrays(*(weight_array(point, size) for point in points))
        result: Floats = function(ArrayOps(values), *arrays)
    return result
