"""What a user waits for: a new process, a second call, more threads, and each subcommand."""

import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import race, require_equal

from dynamics import Training, sweep
from integrators import Euler
from symbolic import Network, gate

OURS = """
import numpy as np
from dynamics import Training, sweep
from integrators import Euler
from symbolic import Network, gate
loss = Network([2, 2, 1], ["tanh", "identity"]).loss(gate("xor"))
starts = np.random.default_rng(0).normal(size=({runs}, 9))
print(sweep(Training(loss, Euler()), starts, 0.1, steps=1000).weights.mean())
"""
JAX = """
import jax, jax.numpy as jnp, numpy as np
jax.config.update("jax_enable_x64", True)
x, t = np.array([[-1.0, -1], [-1, 1], [1, -1], [1, 1]]), np.array([-1.0, 1, 1, -1])
def loss(w):
    first = w[:6].reshape(2, 3)
    return jnp.mean((jnp.tanh(x @ first[:, :2].T + first[:, 2]) @ w[6:8] + w[8] - t) ** 2) / 2
run = jax.jit(jax.vmap(lambda w: jax.lax.fori_loop(0, 1000, lambda _, w: w - 0.1 * jax.grad(loss)(w), w)))
print(np.asarray(run(np.random.default_rng(0).normal(size=({runs}, 9)))).mean())
"""
IRIS = shlex.quote(str(Path(__file__).parents[1] / "tests/data/iris.csv"))
COMMANDS = (
    "--help",
    "analyze --gate and",
    "analyze --gate xor --hidden 2 --report xor.html",
    "analyze --loss '(x*y - 1)^2/2'",
    "analyze --data IRIS --target petal_width",
    "analyze --data IRIS --target petal_width --standardize --hidden 100,100",
    "fixed-points --loss '(x^2 + y - 11)^2 + (x + y^2 - 7)^2'",
    "stability --gate and --method adam --batches cyclic",
    "simulate --gate xor --hidden 2 --dt 0.1 --steps 1000000",
    "compare --gate xor --hidden 2",
    "sharpness --data IRIS --target petal_width --hidden 1000,1000",
    "classify --gate xor --hidden 2 --dt 0.5 --starts 10000",
    "diagram --loss '(w^2 - 1)^2/4' --over dt=0.5:2",
    "map --gate xor --hidden 2 --over dt=0.1:10:log --over scale=0.1:2",
)
XOR = Training(Network([2, 2, 1], ["tanh", "identity"]).loss(gate("xor")), Euler())


def python(*arguments, folder=None):
    return lambda: subprocess.run([sys.executable, *arguments], capture_output=True, check=True, cwd=folder).stdout


def row(work, peer, ours, theirs):
    print(f"| {work} | {peer} | {ours.best:.2f} s | {theirs.best:.2f} s | **{theirs.best / ours.best:.1f}×** |")


def new_process(runs):
    ours, theirs = race(*(python("-c", script.format(runs=runs)) for script in (OURS, JAX)))
    require_equal(json.loads(ours.answer), json.loads(theirs.answer), 1e-9)
    row(f"a new process, XOR 2-2-1, {runs:,} × 1,000 steps", "JAX `jit(vmap)`", ours, theirs)


def two_threads(runs=65_536):
    starts = np.random.default_rng(0).normal(size=(runs, 9))
    two, one = race(*(lambda n=n: sweep(XOR, starts, 0.1, steps=2_000, threads=n).weights for n in (2, 1)))
    require_equal(two.answer, one.answer, 0)
    row(f"two threads, XOR 2-2-1, {runs:,} × 2,000 steps", "ours, one thread", two, one)


def second_call():
    random = np.random.default_rng(0)
    [call] = race(lambda: sweep(XOR, random.normal(size=(8, 9)), random.uniform(0.1, 0.2), steps=1), repeats=100)
    print(f"\nA second call of `sweep` with other numbers takes {call.best * 1e3:.2f} ms.")


def commands():
    print("\n| `dynamics` | time |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for line in COMMANDS:
            [timing] = race(
                python("-m", "dynamics", *shlex.split(line.replace("IRIS", IRIS)), folder=folder), repeats=1
            )
            print(f"| `{line.replace('IRIS', 'iris.csv')}` | {min(timing.first, timing.best):.2f} s |", flush=True)


if __name__ == "__main__":
    print("| work | peer | ours | peer's | ratio |\n|---|---|---|---|---|")
    new_process(1)
    new_process(4_096)
    two_threads()
    second_call()
    commands()
