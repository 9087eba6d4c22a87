"""A small symmetric system, by LDLᵀ without pivoting: it has no branches, so it runs in vector lanes."""

from collections.abc import Sequence

from integrators.contract import Ops, Value

_SMALLEST_PIVOT = 1e-3


def solve_shifted(ops: Ops, hessian: Sequence[Sequence[Value]], h: Value, b: Value, convex: bool) -> Value:
    """The s with (I + h·H)·s = b. Reads only the lower triangle. `convex` flips pivots that are not positive."""
    size = len(b)
    lower: list[list[Value]] = []
    inverse_pivots: list[Value] = []
    for i in range(size):
        scaled: list[Value] = []  # row i of L·D
        for j in range(i):
            scaled.append(_minus_dot(h * hessian[i][j], scaled, lower[j]))
        lower.append([entry * inverse for entry, inverse in zip(scaled, inverse_pivots, strict=True)])
        pivot = _minus_dot(1 + h * hessian[i][i], scaled, lower[i])
        if convex:
            pivot = ops.where(pivot > 0, pivot, ops.maximum(-pivot, _SMALLEST_PIVOT))
        inverse_pivots.append(1 / pivot)
    forward: list[Value] = []
    for i in range(size):
        forward.append(_minus_dot(b[i], lower[i], forward))
    solution: list[Value] = []
    for i in reversed(range(size)):
        column = [lower[j][i] for j in range(i + 1, size)]
        solution.insert(0, _minus_dot(forward[i] * inverse_pivots[i], column, solution))
    return ops.stack(solution)


def _minus_dot(start: Value, left: Sequence[Value], right: Sequence[Value]) -> Value:
    for a, b in zip(left, right, strict=True):
        start = start - a * b
    return start
