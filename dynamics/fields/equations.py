"""The field that writes a step down. Each stage gets a name, because nested stages explode when expanded."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import sympy
from sympy.core.function import AppliedUndef

from dynamics.algebra.budget import Undecided
from dynamics.results import dt
from integrators.contract import Method, take_step
from symbolic import Loss
from symbolic.formulas.names import name_of, symbols_by_name
from symbolic.formulas.printing import Typeset, aligned, aligned_equation, text
from symbolic.readings.expressions import ExpressionOps, exactly, is_condition
from symbolic.readings.ops import MAX_ITERATIONS, T, Value
from symbolic.readings.trees import leaves, refill, scalars, vector


class Equations(Typeset, tuple[sympy.Eq, ...]):
    """Equations in the order in which a step works through them. `w_next` is the new `w`."""

    @property
    def latex(self) -> str:
        return aligned(map(aligned_equation, self))

    def explicit(self) -> list[sympy.Expr]:
        """The new state and weights with every stage written out."""
        known: dict[sympy.Expr, sympy.Expr] = {}
        for equation in self:
            if not equation.lhs.is_Symbol or equation.rhs.has(equation.lhs) or equation.rhs.atoms(AppliedUndef):
                raise Undecided("the step is not explicit")
            known[equation.lhs] = equation.rhs.xreplace(known)
        return [value for name, value in known.items() if name.name.rstrip("'").endswith("_next")]

    def __repr__(self) -> str:
        return "\n".join(map(text, self))


class _Writer(ExpressionOps):
    def __init__(self, parameters: Iterable[sympy.Symbol], weights: Iterable[sympy.Symbol]) -> None:
        super().__init__(symbols_by_name(parameters))
        self.taken = {*self.params, *map(name_of, weights)}
        self.equations: list[sympy.Eq] = []
        self.counts: Counter[str] = Counter()

    def symbol(self, name: str) -> sympy.Symbol:
        while name_of(name) in self.taken:
            name += "'"
        self.taken.add(name_of(name))
        return sympy.Symbol(name, real=True)

    def symbols(self, stem: str, like: Value, numbered: bool = True) -> Value:
        self.counts[stem] += 1
        stem += str(self.counts[stem]) * numbered
        if np.size(like) == 1:
            return refill(like, [self.symbol(stem)])
        return refill(
            like, [self.symbol(f"{stem}_{'_'.join(str(i + 1) for i in at)}") for at in np.ndindex(like.shape)]
        )

    def write(self, names: Value, values: Value) -> Value:
        for name, value in zip(scalars(names), scalars(values), strict=True):
            self.equations.append(sympy.Eq(name, _as_number(value), evaluate=False))
        return names

    def name(self, stem: str, values: Value) -> Value:
        """The values under new names, unless they are names already."""
        if all(isinstance(value, sympy.Symbol) for value in scalars(values)):
            return values
        return self.write(self.symbols(stem, values), values)

    def dot(self, a: Value, b: Value) -> Value:
        return self.name("d", exactly(a @ b))

    def primitive(self, name: str, *args: Value) -> Value:
        result = super().primitive(name, *args)
        return self.name("c", result) if name == "where" and not is_condition(args[1]) else result

    def iterate(
        self, condition: Callable[[T], Value], body: Callable[[T], T], state: T, limit: int = MAX_ITERATIONS
    ) -> T:
        """Written as u_end = repeat(start, while, next), with the loop's body in terms of u."""
        state = refill(state, map(exactly, scalars(state)))
        names = refill(state, scalars([self.symbols("u", leaf) for leaf in leaves(state)]))
        variables = refill(
            state, [x > 0 if is_condition(y) else x for x, y in zip(scalars(names), scalars(state), strict=True)]
        )
        going = self.name("go", _as_number(condition(variables)))
        following = scalars(body(variables))
        ends = []
        for name, start, step in zip(scalars(names), scalars(state), following, strict=True):
            loop = sympy.Function("repeat")(name, _as_number(start), going, _as_number(step))
            end = self.write(self.symbol(f"{name}_end"), loop)
            ends.append(end > 0 if is_condition(start) else end)
        result: T = refill(state, ends)
        return result


def _as_number(value: Value) -> sympy.Expr:
    return sympy.Piecewise((1, value), (0, True)) if is_condition(value) else exactly(value)


class _EquationField:
    """Without formulas, the loss is U, its rate f and its Hessian H."""

    def __init__(self, ops: _Writer, weights: Value, loss: Loss | None, batched: bool) -> None:
        self.ops, self.weights, self.loss, self.is_full_batch = (ops, weights, None if batched else loss, not batched)

    def _at(self, formula: Any, z: Value) -> Any:
        return formula.xreplace(dict(zip(self.weights, z, strict=True)))

    def _flow(self, z: Value) -> Value:
        if self.loss:
            return vector(self._at(self.loss.flow, z))
        return vector(sympy.Function("f" if len(z) == 1 else f"f_{i + 1}", real=True)(*z) for i in range(len(z)))

    def _hessian(self, z: Value) -> Value:
        if self.loss:
            return np.array(self._at(self.loss.hessian, z).tolist(), dtype=object)
        names = ["H" if len(z) == 1 else f"H_{i + 1}_{j + 1}" for i, j in np.ndindex(len(z), len(z))]
        return vector(sympy.Function(name, real=True)(*z) for name in names).reshape(len(z), -1)

    def value(self, w: Value) -> Value:
        z = self.ops.name("z", w)
        return self.ops.name("U", self._at(self.loss.expr, z) if self.loss else sympy.Function("U", real=True)(*z))

    def rate(self, w: Value) -> Value:
        z = self.ops.name("z", w)
        return self.ops.write(self.ops.symbols("k", z), self._flow(z))

    def jvp(self, w: Value, v: Value) -> Value:
        return self.ops.name("j", -self._hessian(self.ops.name("z", w)) @ v)

    def solve(self, w: Value, h: Value, b: Value, convex: bool = False) -> Value:
        hessian, s = self._hessian(self.ops.name("z", w)), self.ops.symbols("s", b)
        self.ops.write(s + h * (hessian @ s), b)
        return s

    def implicit(self, base: Value, h: Value) -> tuple[Value, Value]:
        z = self.ops.symbols("z", base)
        return self.ops.write(z, base + h * self._flow(z)), True


def stage_equations(
    method: Method, parameters: Iterable[sympy.Symbol], loss: Loss | None = None, batched: bool = False
) -> Equations:
    """With a loss, weight by weight. A batch's rate stays f, since it changes from step to step."""
    ops = _Writer(parameters, loss.weights if loss else ())
    w = vector(loss.weights if loss else [ops.symbol("w")])
    field = _EquationField(ops, w, loss, batched)
    start = method.init(field, w, dt)
    ops.equations.clear()
    ops.counts.clear()
    ops.taken = {*ops.params, *map(name_of, w)}
    titles = [title for title in getattr(start, "_fields", ()) for _ in leaves(getattr(start, title))]
    titles = titles or ["m"] * len(leaves(start))
    symbols = [
        ops.symbols(title, leaf, titles.count(title) > 1) for title, leaf in zip(titles, leaves(start), strict=True)
    ]
    state = refill(start, scalars(symbols))
    step = take_step(method, field, w, state, dt)
    named: dict[sympy.Expr, sympy.Symbol] = {}  # so that the weights' update speaks of the new state
    for old, new in zip(scalars((state, w)), map(_as_number, scalars((step.state, step.w))), strict=True):
        name = ops.write(ops.symbol(f"{old}_next"), new.xreplace(named))
        if new.is_Add:
            named[new] = name
    return Equations(_without_aliases(ops.equations, w))


def _without_aliases(equations: list[sympy.Eq], w: Value) -> list[sympy.Eq]:
    """Drop a name that is used just once, by a new weight: w_next = w + Δt·k with k = f(w) is one equation."""
    head, updates = equations[: -len(w)], equations[-len(w) :]
    if len(head) != len(w) or not all(equation.lhs.is_Symbol for equation in head):
        return equations
    if any(equation.rhs.has(equation.lhs) for equation in head):  # implicit: the stage is the new weight
        if [update.rhs for update in updates] != [equation.lhs for equation in head]:
            return equations
        names = {update.rhs: update.lhs for update in updates}
        return [sympy.Eq(names[equation.lhs], equation.rhs.xreplace(names), evaluate=False) for equation in head]
    values = {equation.lhs: equation.rhs for equation in head}
    return [sympy.Eq(update.lhs, update.rhs.xreplace(values), evaluate=False) for update in updates]
