import json
import multiprocessing
import os
import shlex
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from typer.testing import CliRunner

from dynamics import Random, Training, basins, classify, grid, lyapunov, sweep, trainability
from dynamics.cli.commands import app
from integrators import RK4, Adam, Euler, Momentum
from symbolic import Loss, Network, gate

XOR = Network([2, 2, 1], ["tanh", "identity"]).loss(gate("xor"))
WELL = Training(Loss("(x^2 - 1)^2/4 + y^2/2"), Euler())
STARTS = np.random.default_rng(0).normal(size=(50, 9))
LONG = {"starts": np.random.default_rng(0).normal(size=(1024, 9)), "dt": 0.01, "steps": 300_000}


def assert_same(first, second):
    for name, value in vars(first).items():
        if isinstance(value, np.ndarray):
            np.testing.assert_array_equal(value, getattr(second, name), err_msg=name)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.mark.parametrize(
    "analysis",
    [
        lambda **where: sweep(Training(XOR, Adam(), Random(2)), STARTS, [[0.01], [0.1]], steps=50, seed=3, **where),
        lambda **where: sweep(Training(XOR, Euler()), STARTS[0], 0.1, steps=50, **where),
        lambda **where: sweep(Training(XOR, Euler()), STARTS[:0], 0.1, steps=50, **where),
        lambda **where: classify(WELL, [0.3, 0.4], np.linspace(0.5, 2.2, 40), steps=400, **where),
        lambda **where: lyapunov(WELL, [0.3, 0.4], np.linspace(0.5, 2.2, 40), steps=400, count=2, **where),
        lambda **where: basins(WELL, (-2, 2), 0.5, steps=100, resolution=9, **where),
        lambda **where: trainability(WELL, [0.3, 0.4], grid(dt=[0.5, 1, 3], scale=[1, 9]), steps=99, **where),
    ],
)
def test_other_processes_and_a_checkpoint_give_the_local_result(analysis, processes, tmp_path):
    local = analysis()
    assert_same(local, analysis(executor=processes, checkpoint=tmp_path))
    with ThreadPoolExecutor() as closed:
        pass
    assert_same(local, analysis(executor=closed, checkpoint=tmp_path))  # it would refuse any work


def test_a_method_from_a_script_reaches_the_workers(processes):
    @dataclass(frozen=True)
    class Halved(Euler):
        def step(self, field, w, state, dt):
            return super().step(field, w, state, dt / 2)

    remote = sweep(Training(XOR, Halved()), STARTS, 0.2, steps=20, executor=processes)
    assert remote.weights == pytest.approx(sweep(Training(XOR, Euler()), STARTS, 0.1, steps=20).weights)


def test_a_cluster_survives_a_killed_worker(tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        cluster.get_client() as client,
    ):
        victim, finished = next(iter(client.run(os.getpid).values())), []

        def kill():
            wait_for(lambda: len(list(tmp_path.glob("*.npz"))) >= 2)
            os.kill(victim, signal.SIGKILL)
            finished.append(len(list(tmp_path.glob("*.npz"))))

        threading.Thread(target=kill).start()
        remote = sweep(Training(XOR, Euler()), **LONG, executor=client, checkpoint=tmp_path)
        assert finished[0] < len(list(tmp_path.glob("*.npz")))
        assert_same(remote, sweep(Training(XOR, Euler()), **LONG))
        line = ["classify", "--gate", "xor", "--hidden", "2", "--dt", "0.5", "--starts", "40", "--json"]
        here, there = (
            CliRunner().invoke(app, line + more) for more in ([], ["--scheduler", cluster.scheduler_address])
        )
        assert json.loads(here.stdout) == json.loads(there.stdout)


def test_a_scheduler_that_does_not_answer_gets_one_line(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("dynamics.cli.placement._CONNECTING_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        result = CliRunner().invoke(app, ["classify", "--gate", "and", "--scheduler", address])
    assert (result.exit_code, "No Dask scheduler answers" in result.stderr) == (2, True)


def test_a_killed_sweep_resumes_with_nothing_lost_or_redone(tmp_path):
    line = shlex.split("classify --gate xor --hidden 2 --method rk4 --dt 1e-4 --starts 512 --steps 40000 --json")
    resumable = [*line, "--threads", "1", "--checkpoint", str(tmp_path)]
    with subprocess.Popen([sys.executable, "-m", "dynamics", *resumable]) as process:
        wait_for(lambda: len(list(tmp_path.glob("*.npz"))) >= 2)
        process.kill()
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*.npz")}
    resumed = CliRunner().invoke(app, resumable)
    assert len(kept) < len(list(tmp_path.glob("*.npz")))
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    assert json.loads(resumed.stdout) == json.loads(CliRunner().invoke(app, line).stdout)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"dt": 0.2}, "dt"),
        ({"steps": 11}, "steps"),
        ({"seed": 1}, "seed"),
        ({"starts": STARTS + 1e-12}, "starts"),
        ({"training": Training(XOR, RK4())}, "method"),
        ({"training": Training(XOR, Momentum(0.6))}, "method"),
        ({"training": Training(XOR, Momentum(0.5), Random())}, "batches"),
        ({"training": Training(Network([2, 2, 1], ["tanh", "identity"]).loss(gate("or")), Momentum(0.5))}, "data"),
    ],
)
def test_it_refuses_to_resume_with_other_settings(change, cause, tmp_path):
    request = {"training": Training(XOR, Momentum(0.5)), "starts": STARTS, "dt": 0.1, "steps": 10}
    sweep(**request, checkpoint=tmp_path)
    with pytest.raises(ValueError, match=f"differs in its {cause}"):
        sweep(**request | change, checkpoint=tmp_path)


def test_a_damaged_part_is_redone_and_a_strange_folder_is_refused(tmp_path):
    first = sweep(Training(XOR, Euler()), STARTS, 0.1, steps=10, checkpoint=tmp_path / "parts")
    part = next((tmp_path / "parts").glob("*.npz"))
    part.write_bytes(part.read_bytes()[:200])
    assert_same(first, sweep(Training(XOR, Euler()), STARTS, 0.1, steps=10, checkpoint=tmp_path / "parts"))
    with pytest.raises(ValueError, match="new or empty folder"):
        sweep(Training(XOR, Euler()), STARTS, 0.1, steps=10, checkpoint=tmp_path)


@pytest.mark.parametrize(("where", "cause"), [({"device": "tpu"}, "no device"), ({"executor": 4}, "not an executor")])
def test_a_wrong_place_is_refused(where, cause):
    with pytest.raises(ValueError, match=cause):
        sweep(Training(XOR, Euler()), STARTS, 0.1, steps=10, **where)
