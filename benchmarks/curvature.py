"""Sharpness and training of a digits network beside PyTorch and PyHessian: python benchmarks/curvature.py"""

import os

from harness import limit_cores, race, require_equal

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
limit_cores(1)

import functools  # noqa: E402
import itertools  # noqa: E402
import tracemalloc  # noqa: E402
import warnings  # noqa: E402

import numpy as np  # noqa: E402
import pyhessian  # noqa: E402
import torch  # noqa: E402
from scipy.sparse.linalg import LinearOperator, eigsh  # noqa: E402
from sklearn.datasets import load_digits  # noqa: E402

from dynamics import Training, sharpness, simulate  # noqa: E402
from dynamics.curvature.following import Follower  # noqa: E402
from dynamics.curvature.threshold import Gauge  # noqa: E402
from integrators import Euler  # noqa: E402
from symbolic import Dataset, Network  # noqa: E402

warnings.filterwarnings("ignore", "Using backward")  # PyHessian's own call
torch.set_default_dtype(torch.float64)
SIZES, DT = [64, 200, 200, 10], 0.06
DATA = Dataset(load_digits().data, np.eye(10)[load_digits().target]).standardized()
NETWORK = Network(SIZES, ["tanh", "tanh", "identity"])
LOSS, START = NETWORK.loss(DATA), NETWORK.initial_weights(seed=0)
INPUTS, TARGETS = torch.tensor(DATA.inputs), torch.tensor(DATA.targets)


def criterion(outputs, targets):
    return ((outputs - targets) ** 2).sum() / (2 * len(targets))


def model_at(w):
    layers = []
    for before, units in itertools.pairwise(SIZES):
        block, w = np.split(w, [units * (before + 1)])
        layer, block = torch.nn.Linear(before, units), torch.tensor(block).reshape(units, -1)
        layer.weight.data, layer.bias.data = block[:, :-1].clone(), block[:, -1].clone()
        layers += [layer, torch.nn.Tanh()]
    return torch.nn.Sequential(*layers[:-1])


def torch_eigsh(model):
    parameters = list(model.parameters())
    slopes = torch.autograd.grad(criterion(model(INPUTS), TARGETS), parameters, create_graph=True)
    slope = torch.nn.utils.parameters_to_vector(slopes)

    def product(v):
        parts = torch.autograd.grad(slope, parameters, torch.from_numpy(v), retain_graph=True)
        return torch.cat([part.reshape(-1) for part in parts]).numpy()

    start = np.random.default_rng(0).normal(size=len(slope))
    return eigsh(LinearOperator((len(slope),) * 2, product, dtype=float), 1, which="LA", tol=1e-6, v0=start)[0][0]


def pyhessian_defaults(model, seed):
    torch.manual_seed(seed)
    model.zero_grad()
    return pyhessian.hessian(model, criterion, data=(INPUTS, TARGETS), cuda=False).eigenvalues()[0][0]


def row(work, peer, ours, theirs):
    print(
        f"| {work} | {peer} | {ours.best:.2f} s | {theirs.best:.2f} s | **{theirs.best / ours.best:.1f}×** |",
        flush=True,
    )


def top_eigenvalue(name, w):
    model = model_at(w)
    seeded = (functools.partial(pyhessian_defaults, model, seed) for seed in range(7))
    ours, lanczos, *powers = race(lambda: sharpness(LOSS, w).value, lambda: torch_eigsh(model), *seeded, repeats=3)
    require_equal(ours.answer / lanczos.answer, 1, 1e-6)
    row(f"sharpness {name}", "PyTorch and `eigsh`", ours, lanczos)
    # PyHessian's time and error depend on its random start.
    powers.sort(key=lambda timing: timing.best)
    errors = [abs(power.answer / ours.answer - 1) for power in powers]
    spread = f"{powers[0].best:.2f} to {powers[-1].best:.2f} s, {min(errors):.2%} to {max(errors):.2%} off"
    row(f"sharpness {name}", f"PyHessian, median of 7 seeds ({spread})", ours, powers[len(powers) // 2])


def training_steps(steps=100):
    def theirs():
        model = model_at(START)
        optimizer = torch.optim.SGD(model.parameters(), DT)
        for _ in range(steps):
            optimizer.zero_grad()
            criterion(model(INPUTS), TARGETS).backward()
            optimizer.step()
        return criterion(model(INPUTS), TARGETS).item()

    ours, peer = race(
        lambda: simulate(Training(LOSS, Euler()), START, DT, steps=steps, record_every=steps).loss, theirs
    )
    require_equal(ours.answer, peer.answer, 1e-10)
    row(f"{steps} steps of Euler", "PyTorch", ours, peer)


def tracking(path):
    gauge = Gauge(Training(LOSS, Euler()), None)

    def follow(warm):
        follower = Follower(LOSS.size, len(path), 1e-3, warm)
        for w in path:
            follower.measure(functools.partial(gauge.operator, w, None))
        return follower.values

    ours, cold = race(lambda: follow(True), lambda: follow(False), repeats=1)
    require_equal(np.divide(ours.answer, cold.answer), 1, 5e-3)
    row("tracking", "ours, cold at each point", ours, cold)


def scaling():
    print("\n| rows | weights | a step | a Hessian-vector product | peak memory |\n|---|---|---|---|---|")
    for rows, width in (10_000, 280), (100_000, 280), (10_000, 963):
        table = np.random.default_rng(0).normal(size=(rows, 74))
        network = Network([64, width, width, 10], ["tanh", "tanh", "identity"])
        loss, w = network.loss(Dataset(table[:, :64], table[:, 64:])), network.initial_weights(seed=0)
        tracemalloc.start()
        product = loss.hessian_operator(w)
        product(w)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        step, hvp = race(lambda loss=loss, w=w: loss.gradient(w), lambda product=product, w=w: product(w), repeats=2)
        print(f"| {rows:,} | {loss.size:,} | {step.best:.2f} s | {hvp.best:.2f} s | {peak / 1e6:,.0f} MB |", flush=True)


if __name__ == "__main__":
    print("| work | peer | ours | peer's | ratio |\n|---|---|---|---|---|")
    run = simulate(Training(LOSS, Euler()), START, DT, steps=2_000, record_every=20)
    top_eigenvalue("at the start", START)
    top_eigenvalue("after 2,000 steps", run.weights)
    training_steps()
    tracking(run.path)
    scaling()
