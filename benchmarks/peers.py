"""The same jobs in JAX, diffrax and heyoka, by default for tanh hidden layers and a linear output."""

import itertools

import diffrax
import heyoka
import jax
import jax.numpy as jnp
import numpy as np
import optimistix

jax.config.update("jax_enable_x64", True)


def matrix_loss(sizes, inputs, targets, hidden=jnp.tanh, cross_entropy=False):
    def loss(w, rows=slice(None)):
        signal, wanted, offset = jnp.asarray(inputs)[rows], jnp.asarray(targets)[rows], 0
        for layer, (before, units) in enumerate(itertools.pairwise(sizes), 2):
            block = w[offset : offset + units * (before + 1)].reshape(units, -1)
            offset += block.size
            signal = signal @ block[:, :-1].T + block[:, -1]
            signal = hidden(signal) if layer < len(sizes) else signal
        if cross_entropy:
            return -jnp.sum(wanted * jax.nn.log_softmax(signal)) / len(signal)
        return jnp.sum((signal - wanted) ** 2) / (2 * len(signal))

    return loss


def scalar_loss(sizes, inputs, targets, tanh):
    """Written out weight by weight; the weights may be arrays of runs, or heyoka variables."""

    def loss(weights):
        total = 0.0
        for signal, wanted in zip(inputs.tolist(), targets.tolist(), strict=True):
            supply = iter(weights)
            for layer, units in enumerate(sizes[1:], 2):
                signal = [sum(next(supply) * x for x in signal) + next(supply) for _ in range(units)]
                signal = [tanh(z) for z in signal] if layer < len(sizes) else signal
            total = total + sum((y - t) * (y - t) for y, t in zip(signal, wanted, strict=True))
        return total / (2.0 * len(inputs))

    return loss


def _train(gradient, w, rule, dt, steps):
    """`w` is an array or a list of arrays."""
    each = jax.tree.map

    def euler(_, w):
        return each(lambda w, g: w - dt * g, w, gradient(w))

    def rk4(_, w):
        slopes = [gradient(w)]
        for part in (0.5, 0.5, 1.0):
            slopes.append(gradient(each(lambda w, g, part=part: w - part * dt * g, w, slopes[-1])))
        return each(lambda w, a, b, c, d: w - dt / 6 * (a + 2 * b + 2 * c + d), w, *slopes)

    def adam(k, state):
        w, m, v = state
        g = gradient(w)
        m, v = each(lambda m, g: 0.9 * m + 0.1 * g, m, g), each(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
        c1, c2 = 1 - 0.9 ** (k + 1), 1 - 0.999 ** (k + 1)
        return each(lambda w, m, v: w - dt / c1 * m / (jnp.sqrt(v / c2) + 1e-8), w, m, v), m, v

    if rule == "Adam":
        return jax.lax.fori_loop(0, steps, adam, (w, each(jnp.zeros_like, w), each(jnp.zeros_like, w)))[0]
    return jax.lax.fori_loop(0, steps, {"Euler": euler, "RK4": rk4}[rule], w)


def jax_vmapped(sizes, data, rule, starts, dt, steps):
    gradient = jax.grad(matrix_loss(sizes, data.inputs, data.targets))
    run = jax.jit(jax.vmap(lambda w: _train(gradient, w, rule, dt, steps)))
    return lambda: np.asarray(run(starts))


def jax_scalarised(sizes, data, rule, starts, dt, steps):
    loss = scalar_loss(sizes, data.inputs, data.targets, jnp.tanh)
    gradient = jax.grad(lambda columns: loss(columns).sum())
    run = jax.jit(lambda w: jnp.stack(_train(gradient, list(w.T), rule, dt, steps), axis=1))
    return lambda: np.asarray(run(starts))


def diffrax_backward_euler(sizes, data, starts, dt, steps):
    gradient = jax.grad(matrix_loss(sizes, data.inputs, data.targets))
    term = diffrax.ODETerm(lambda t, w, args: -gradient(w))
    solver = diffrax.ImplicitEuler(root_finder=optimistix.Newton(rtol=1e-8, atol=1e-8))

    def one(w):
        return diffrax.diffeqsolve(
            term, solver, 0, dt * steps, dt, w, max_steps=steps + 1, adjoint=diffrax.ForwardMode()
        ).ys[0]

    run = jax.jit(jax.vmap(one))
    return lambda: np.asarray(run(starts))


def heyoka_flow(sizes, data, starts, time, tolerance):
    """The batch integrator at the recommended width, compiled on the first call."""
    variables = heyoka.make_vars(*(f"w{i}" for i in range(starts.shape[1])))
    loss = scalar_loss(sizes, data.inputs, data.targets, heyoka.tanh)(variables)
    slopes = heyoka.diff_tensors([loss], diff_args=variables).gradient
    system, width, made = (
        [(w, -g) for w, g in zip(variables, slopes, strict=True)],
        heyoka.recommended_simd_size(),
        [],
    )

    def run():
        if not made:
            made.append(
                heyoka.taylor_adaptive_batch(system, np.zeros((len(variables), width)), tol=tolerance, fast_math=True)
            )
        integrator, ends = made[0], np.empty_like(starts)
        for first in range(0, len(starts), width):
            integrator.state[:] = starts[first : first + width].T
            integrator.set_time(0.0)
            integrator.propagate_until(time)
            ends[first : first + width] = integrator.state.T
        return ends

    return run
