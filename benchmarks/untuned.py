"""Sweeps of problems that the kernels were not tuned on, beside JAX."""

from harness import limit_cores, print_header, print_row, race, require_equal

limit_cores(1)

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402
import peers  # noqa: E402
import sympy  # noqa: E402

from dynamics import Cyclic, Training, sweep  # noqa: E402
from integrators import Euler  # noqa: E402
from symbolic import Dataset, Loss, Network  # noqa: E402

DT = 0.01
ACTIVATIONS = {
    "tanh": jnp.tanh,
    "relu": jax.nn.relu,
    "logistic": jax.nn.sigmoid,
    "sin": jnp.sin,
    "arctan": jnp.arctan,
    "softplus": jax.nn.softplus,
    "elu": jax.nn.elu,
    "gelu": lambda x: jax.nn.gelu(x, approximate=False),
}


def side_by_side(name, training, starts, steps, forms):
    ours, *others = race(
        lambda: sweep(training, starts, DT, steps=steps, threads=1).weights,
        *(lambda run=run: np.asarray(run(starts)) for run in map(jax.jit, forms.values())),
    )
    for theirs in others:
        require_equal(ours.answer, theirs.answer, 1e-8)
    form, theirs = min(zip(forms, others, strict=True), key=lambda pair: pair[1].best)
    print_row(f"{name}, {len(starts):,} × {steps:,} steps", form, ours, theirs)


def network(sizes, activation, rows, runs, steps, cross_entropy=False, batch=None):
    random = np.random.default_rng(sum(sizes))
    inputs, targets = random.normal(size=(rows, sizes[0])), np.eye(sizes[-1])[random.integers(sizes[-1], size=rows)]
    net = Network(sizes, [activation] * (len(sizes) - 2) + ["softmax" if cross_entropy else "identity"])
    loss = net.loss(Dataset(inputs, targets), "cross_entropy" if cross_entropy else "half_squared_error")
    gradient = jax.grad(peers.matrix_loss(sizes, inputs, targets, ACTIVATIONS[activation], cross_entropy))

    def step(k, w):
        return w - DT * (gradient(w, (k * batch + jnp.arange(batch)) % rows) if batch else gradient(w))

    name = f"{'-'.join(map(str, sizes))} {activation}, {rows} rows"
    name += ", cross entropy" * cross_entropy + f", batches of {batch}" * bool(batch)
    forms = {"JAX `jit(vmap)`": jax.vmap(lambda w: jax.lax.fori_loop(0, steps, step, w))}
    training = Training(loss, Euler(), batch and Cyclic(batch))
    side_by_side(name, training, net.initial_weights(seed=0, count=runs), steps, forms)


def formula(size, functions, runs=2_048, steps=500):
    """A bowl, plus random functions of random products."""
    random, w = np.random.default_rng(size), sympy.symbols(f"w:{size}", real=True)
    expression = sum(x**2 for x in w) / 2
    for a, b, c in random.integers(size, size=(2 * size, 3)):
        expression += random.choice(functions)(w[a] * w[b] / 2 + w[c]) / int(random.integers(2, 9))
    loss = sympy.lambdify([w], expression, "jax")

    def descend(gradient, start):
        return jax.lax.fori_loop(0, steps, lambda _, w: jax.tree.map(lambda w, g: w - DT * g, w, gradient(w)), start)

    forms = {
        "JAX `jit(vmap)`": jax.vmap(lambda w: descend(jax.grad(loss), w)),
        "JAX, scalarised": lambda w: jnp.stack(descend(jax.grad(lambda w: loss(w).sum()), list(w.T)), axis=1),
    }
    name = f"random formula in {size} weights, with {' and '.join(f.__name__ for f in functions)}"
    side_by_side(name, Training(Loss(expression, w), Euler()), random.normal(size=(runs, size)), steps, forms)


if __name__ == "__main__":
    print_header()
    network([3, 5, 5, 5, 2], "relu", 20, 512, 200)
    network([6, 10, 4], "logistic", 60, 256, 200, cross_entropy=True)
    network([10, 14, 3], "relu", 300, 64, 100, cross_entropy=True)
    network([4, 7, 2], "tanh", 64, 1_024, 500, batch=8)
    for activation in "sin", "arctan", "softplus", "elu", "gelu":
        network([2, 6, 2], activation, 16, 512, 200)
    formula(3, [sympy.tanh, sympy.atan])
    formula(8, [sympy.sin, sympy.cos])
