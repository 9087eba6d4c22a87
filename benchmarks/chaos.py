"""Lyapunov exponents and a trainability map beside JAX and pynamicalsys: python benchmarks/chaos.py"""

from harness import limit_cores, print_header, print_row, race, require_equal

limit_cores(1)

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numba  # noqa: E402
import numpy as np  # noqa: E402
import peers  # noqa: E402
from pynamicalsys import DiscreteDynamicalSystem  # noqa: E402

from dynamics import Training, grid, lyapunov, trainability  # noqa: E402
from integrators import Euler  # noqa: E402
from symbolic import Loss, Network, gate  # noqa: E402

PRODUCT = Training(Loss("(x*y - 1)^2/2"), Euler())
START, TRANSIENT = np.array([0.3, 0.4]), 500


def require_same_exponents(ours, theirs):
    regular = ours.max(axis=1) < -0.02
    require_equal(np.median(abs(ours - theirs)[regular]), 0, 2e-3)
    require_equal(ours.mean(axis=0), theirs.mean(axis=0), 5e-3)


def top_exponents(runs=4_096, steps=5_000):
    sizes, gradient = np.linspace(1.05, 1.8, runs), jax.grad(lambda w: (w[0] * w[1] - 1) ** 2 / 2)

    def one(dt):
        def step(w):
            return w - dt * gradient(w)

        def measure(_, state):
            w, v = jax.jvp(step, state[:1], state[1:2])
            size = jnp.linalg.norm(v)
            return w, v / size, state[2] + jnp.log(size)

        w = jax.lax.fori_loop(0, TRANSIENT, lambda _, w: step(w), jnp.asarray(START))
        return jax.lax.fori_loop(0, steps, measure, (w, jnp.array([0.6, 0.8]), 0.0))[2] / steps

    run = jax.jit(jax.vmap(one))
    ours, theirs = race(
        lambda: lyapunov(PRODUCT, START, sizes, steps=steps, transient=TRANSIENT, threads=1).exponents,
        lambda: np.asarray(run(sizes))[:, None],
    )
    require_same_exponents(ours.answer, theirs.answer)
    print_row(f"top exponents, {runs:,} × {steps:,} steps", "JAX `jit(vmap)`", ours, theirs)


@numba.njit
def _mapping(u, parameters):
    miss = parameters[0] * (u[0] * u[1] - 1)
    return np.array([u[0] - miss * u[1], u[1] - miss * u[0]])


@numba.njit
def _jacobian(u, parameters, *_):
    dt, cross = parameters[0], 2 * u[0] * u[1] - 1
    return np.array([[1 - dt * u[1] ** 2, -dt * cross], [-dt * cross, 1 - dt * u[0] ** 2]])


def spectra(runs=512, steps=5_000):
    sizes = np.linspace(1.05, 1.8, runs)
    system = DiscreteDynamicalSystem(mapping=_mapping, jacobian=_jacobian, system_dimension=2, number_of_parameters=1)

    def peer(method):
        options = {"transient_time": TRANSIENT, "method": method}
        return lambda: -np.sort([-system.lyapunov(START, TRANSIENT + steps, [dt], **options) for dt in sizes])

    ours, *others = race(
        lambda: lyapunov(PRODUCT, START, sizes, steps=steps, transient=TRANSIENT, count=2, threads=1).exponents,
        peer("QR"),
        peer("ER"),
    )
    for name, theirs in zip(("QR, its default", "closed form for two dimensions"), others, strict=True):
        require_same_exponents(ours.answer, theirs.answer)
        print_row(f"spectra, {runs:,} × {steps:,} steps", f"pynamicalsys, {name}", ours, theirs)


def trainability_map(name, largest, side=1_024, steps=1_000):
    data, start = gate("xor"), np.random.default_rng(0).normal(size=9)
    training = Training(Network([2, 2, 1], ["tanh", "identity"]).loss(data), Euler())
    axes = grid(dt=np.geomspace(largest / 100, largest, side), scale=np.linspace(0.1, 2, side))
    loss = peers.matrix_loss([2, 2, 1], data.inputs, data.targets)

    def one(dt, scale):
        return loss(jax.lax.fori_loop(0, steps, lambda _, w: w - dt * jax.grad(loss)(w), scale * start))

    run, cells = jax.jit(jax.vmap(one)), np.stack(np.broadcast_arrays(*axes.values())).reshape(2, -1, 4 * side)
    ours, theirs = race(  # JAX is fastest on chunks that stay in the cache
        lambda: trainability(training, start, axes, steps=steps, threads=1).loss,
        lambda: np.reshape([run(*chunk) for chunk in cells.swapaxes(0, 1)], (side, side)),
        repeats=1,
    )
    regular = axes.axes["dt"] < 0.2
    require_equal(ours.answer[regular], theirs.answer[regular], 1e-9)
    print_row(f"map, {side:,}² × {steps:,} steps, {name}", "JAX `jit(vmap)`", ours, theirs)


if __name__ == "__main__":
    print_header()
    top_exponents()
    spectra()
    trainability_map("few runs end early", largest=0.1)
    trainability_map("most end early", largest=10)
