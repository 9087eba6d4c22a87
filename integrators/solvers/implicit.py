"""The equation of an implicit stage, z = base + h·rate(z).

It may have several roots, and plain Newton finds any or none. Its roots are the stationary points of
h·U(z) + ‖z - base‖²/2, so this descends that function from `base`, with backtracking.
"""

from typing import NamedTuple

from integrators.contract import Field, Value

MAX_NEWTON_STEPS = 100
MAX_HALVINGS = 60
CONVERGED = 1e-8  # Newton squares the error, so a correction this small leaves only rounding
TRUSTED = 1e-5  # a correction this small is lost in the rounding of the function that it lowers
NOISE = 1e-13


class _Newton(NamedTuple):
    z: Value
    merit: Value
    last_size: Value
    converged: Value


def solve_implicit(field: Field, base: Value, h: Value) -> tuple[Value, Value]:
    ops = field.ops

    def merit(z: Value) -> Value:
        return h * field.value(z) + ops.dot(z - base, z - base) / 2

    def newton(now: _Newton) -> _Newton:
        downhill = base - now.z + h * field.rate(now.z)
        step = field.solve(now.z, h, downhill, convex=True)
        sizes, magnitudes = ops.abs(step), ops.abs(now.z)
        # Relative to the weights, so that a start of 1e-9 is solved as well as any other.
        scale = ops.maximum(magnitudes, ops.minimum(ops.largest(magnitudes), 1))
        trusted = ops.largest(sizes - TRUSTED * scale) <= 0
        gain = 1e-4 * ops.dot(downhill, step)

        def too_long(trial: tuple[Value, Value]) -> Value:
            length, reached = trial
            return ~(trusted | (reached <= now.merit - length * gain + NOISE * ops.abs(now.merit)))

        def halve(trial: tuple[Value, Value]) -> tuple[Value, Value]:
            return trial[0] / 2, merit(now.z + (trial[0] / 2) * step)

        length, reached = ops.iterate(too_long, halve, (1.0, merit(now.z + step)), MAX_HALVINGS)
        size = ops.largest(sizes)
        only_noise = (size <= NOISE) & (2 * size >= now.last_size)
        converged = (ops.largest(sizes - CONVERGED * scale) <= 0) | only_noise
        return _Newton(now.z + length * step, reached, size, converged)

    def unfinished(now: _Newton) -> Value:
        return ~now.converged & (now.last_size >= 0)  # false for NaN

    end = ops.iterate(unfinished, newton, _Newton(base, merit(base), 1.0, False), MAX_NEWTON_STEPS)
    return end.z, end.converged
