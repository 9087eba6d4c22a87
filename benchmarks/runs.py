"""Sweeps beside JAX, diffrax and heyoka: python benchmarks/runs.py [threads]"""

import sys

from harness import limit_cores, print_header, print_row, race, require_equal

THREADS = int(sys.argv[1]) if len(sys.argv) > 1 else 1
limit_cores(THREADS)

import numpy as np  # noqa: E402
import peers  # noqa: E402
import sympy  # noqa: E402
from sklearn.datasets import load_iris  # noqa: E402

from dynamics import Training, sweep  # noqa: E402
from integrators import DOP853, RK4, Adam, BackwardEuler, Euler  # noqa: E402
from symbolic import Dataset, Network, gate  # noqa: E402

XOR = gate("xor")


def problem(sizes, data, runs):
    network = Network(sizes, ["tanh"] * (len(sizes) - 2) + ["identity"])
    return network.loss(data), np.random.default_rng(0).normal(size=(runs, network.size))


def fixed_step(name, sizes, data, method, runs, dt, steps):
    loss, starts = problem(sizes, data, runs)
    job = (sizes, data, type(method).__name__, starts, dt, steps)
    forms = {"JAX `jit(vmap)`": peers.jax_vmapped(*job)}
    if len(data) <= 8:  # written out by hand, more rows take minutes to compile
        forms["JAX, scalarised"] = peers.jax_scalarised(*job)
    ours, *others = race(
        lambda: sweep(Training(loss, method), starts, dt, steps=steps, threads=THREADS).weights, *forms.values()
    )
    for form, theirs in zip(forms, others, strict=True):
        require_equal(ours.answer, theirs.answer, 1e-6)
        print_row(f"{name}, {job[2]}, {runs:,} × {steps:,} steps", form, ours, theirs)


def implicit(runs=512, dt=0.1, steps=200):
    loss, starts = problem([2, 2, 1], XOR, runs)
    ours, theirs = race(
        lambda: sweep(Training(loss, BackwardEuler()), starts, dt, steps=steps, threads=THREADS).weights,
        peers.diffrax_backward_euler([2, 2, 1], XOR, starts, dt, steps),
    )
    require_equal(ours.answer, theirs.answer, 1e-6)
    print_row(f"XOR 2-2-1, backward Euler, {runs:,} × {steps} steps", "diffrax under `vmap`", ours, theirs)


def adaptive(runs=512, time=100.0):
    """Each side gets the loosest tolerance at which its worst error over the starts is within the target."""
    loss, starts = problem([2, 2, 1], XOR, runs)
    training = Training(loss, DOP853(sympy.Symbol("tol"), sympy.Symbol("tol")))
    true = peers.heyoka_flow([2, 2, 1], XOR, starts, time, 1e-16)()

    def ours(tolerance):  # heyoka's batch integrator has one thread
        return lambda: sweep(training, starts, time=time, params={"tol": tolerance}, threads=1).weights

    def theirs(tolerance):
        return peers.heyoka_flow([2, 2, 1], XOR, starts, time, tolerance)

    def errors(make, tolerances):
        timings = [race(make(tolerance), repeats=1)[0] for tolerance in tolerances]
        return [(t, abs(x.answer - true).max(), x.compile) for t, x in zip(tolerances, timings, strict=True)]

    ladders = [errors(make, 10.0 ** -np.arange(4, 14, 0.5)) for make in (ours, theirs)]
    for target in (1e-6, 1e-8, 1e-10):
        chosen = [next(tolerance for tolerance, error, _ in ladder if error <= target) for ladder in ladders]
        timings = race(ours(chosen[0]), theirs(chosen[1]), repeats=15)
        for timing, ladder in zip(timings, ladders, strict=True):
            require_equal(timing.answer, true, target)
            timing.first = timing.best + max(compiling for *_, compiling in ladder)
        print_row(f"XOR 2-2-1, flow of {runs} starts to t = {time:g}, error {target:g}", "heyoka, batch", *timings)


if __name__ == "__main__":
    print_header()
    fixed_step("XOR 2-2-1", [2, 2, 1], XOR, Euler(), 4_096, 0.1, 1_000)
    fixed_step("XOR 2-2-1", [2, 2, 1], XOR, RK4(), 4_096, 0.1, 250)
    fixed_step("XOR 2-2-1", [2, 2, 1], XOR, Adam(), 4_096, 0.001, 1_000)
    fixed_step("XOR 2-8-1", [2, 8, 1], XOR, Euler(), 2_048, 0.02, 500)
    fixed_step("parity 3-4-4-1", [3, 4, 4, 1], gate("parity", 3), Euler(), 1_024, 0.01, 500)
    table = np.random.default_rng(1).normal(size=(100, 7))
    fixed_step("100 rows, 5-12-2", [5, 12, 2], Dataset(table[:, :5], table[:, 5:]), Euler(), 128, 0.01, 200)
    iris = Dataset(load_iris().data, np.eye(3)[load_iris().target]).standardized()
    fixed_step("iris 4-8-3", [4, 8, 3], iris, Euler(), 256, 0.02, 200)
    fixed_step("iris 4-8-3", [4, 8, 3], iris, Euler(), 1, 0.02, 20_000)
    implicit()
    adaptive()
