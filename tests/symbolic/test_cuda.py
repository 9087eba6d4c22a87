"""Without a GPU: NVIDIA's assembler checks the PTX, and the threads' IR runs on the CPU behind a stand-in for CuPy."""

import ctypes
import re
import subprocess
import sys
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from dynamics import Training, classify, sweep
from dynamics.batches import Shuffled
from dynamics.runs.plans import make_plan
from dynamics.runs.runner import Runner
from dynamics.runs.stepping import Mode, Orders, stepping
from integrators import Adam, BackwardEuler, DormandPrince, Euler
from symbolic import Dataset, Loss, Network
from symbolic.kernels import cuda, machine, programs, ptx
from symbolic.kernels.cuda import CudaKernel, require_gpu
from symbolic.kernels.programs import Kernel, Turn
from tests.problems import XOR, starts

PTXAS = ptx.toolkit_file("bin/ptxas")
needs_toolkit = pytest.mark.skipif(PTXAS is None, reason="needs nvidia-cuda-nvcc-cu12")

TABLE = Network([4, 3, 1], ["tanh", "identity"]).loss(Dataset(starts(150, 4), starts(150, 1, seed=1)))
CLASSES = Dataset(starts(21, 2), np.eye(3)[np.arange(21) % 3])
TRAININGS = {
    "euler": Training(XOR, Euler()),
    "adam": Training(XOR, Adam()),
    "implicit": Training(XOR, BackwardEuler()),
    "adaptive": Training(XOR, DormandPrince()),
    "minibatches": Training(TABLE, Euler(), Shuffled(16)),
    "table": Training(TABLE, Euler()),
    "softmax": Training(Network([2, 3, 3], ["relu", "softmax"]).loss(CLASSES, "cross_entropy"), Euler()),
    "sine": Training(Loss("sin(3*x) * y + x^2 + y^2"), Euler()),
}
CASES = [pytest.param(name, marks=needs_toolkit) if name == "sine" else name for name in TRAININGS]
LIBM = ["sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh", "erf", "erfc"]


@cache
def case(name):
    """A training's step for the GPU, 70 runs of unequal lengths, and the CPU's results."""
    training = TRAININGS[name]
    runner = Runner(training, make_plan(training, starts(70, training.loss.size), 0.05, 40, None, None, 0, None))
    flight = runner.launch(range(70), lambda part: None)
    flight.orders[:, Orders._fields.index("steps")] = 1 + np.arange(70) % 40
    rows = np.hstack([flight.table[:, 3:], flight.orders])
    shape = (runner.shape.progress, Orders._make([0.0] * 7 + [{}]))
    kernel = CudaKernel(stepping(training, Mode(False, False, False, False, None)), shape)
    return kernel, rows, runner.advance(rows).results


def countdown(ops, state):
    n, odd, total = state
    return Turn((total + n, odd), (n - 1, ~odd, total + n), n <= 1)


COUNTDOWN = (countdown, (0.0, False, 0.0))


def counts(count):
    return np.column_stack([np.arange(count) + 1.0, np.zeros((count, 2))])


class DeviceArray:
    """Offers only `get`, so that the launch loop cannot treat it as the host's memory."""

    def __init__(self, values):
        self.values, self.copies = values, 0

    def get(self):
        self.copies += 1
        return self.values.copy()


def stand_in(monkeypatch, kernel):
    """Put the CPU in CuPy's place, with variables for the thread's registers. Gives a list of the launches."""
    ir = kernel.ir.replace("ptx_kernel ", "")
    ir = re.sub(r"declare i32 @llvm\.nvvm\.read\.ptx\.sreg\.(\w+)\.x\(\)", r"@\1 = global i32 0", ir)
    ir = re.sub(r"call i32 @llvm\.nvvm\.read\.ptx\.sreg\.(\w+)\.x\(\)", r"load i32, ptr @\1", ir)
    engine = machine.compile_ir(ir, machine.host()).engine
    run = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 6, *[ctypes.c_int64] * 2)(engine.get_function_address("run"))
    ctaid, ntid, tid = (
        ctypes.c_int32.from_address(engine.get_global_value_address(x)) for x in ("ctaid", "ntid", "tid")
    )
    launches = []

    def launch(grid, block, arguments):
        launches.append(arguments)
        assert all(isinstance(x, DeviceArray | np.int64) for x in arguments)
        raw = [x.values.ctypes.data if isinstance(x, DeviceArray) else int(x) for x in arguments]
        (ntid.value,) = block
        for place in np.random.default_rng(0).permutation(grid[0] * block[0]):  # a GPU promises no order
            ctaid.value, tid.value = divmod(int(place), block[0])
            run(*raw)

    def load(code):
        assert code == kernel.ptx.encode()

    cupy = SimpleNamespace(
        asarray=lambda values: DeviceArray(values.copy()),
        empty=lambda shape, dtype: DeviceArray(np.full(shape, -1, dtype)),
        zeros=lambda shape, dtype: DeviceArray(np.zeros(shape, dtype)),
        cuda=SimpleNamespace(
            runtime=SimpleNamespace(getDevice=lambda: 0, getDeviceCount=lambda: 1),
            Module=lambda: SimpleNamespace(load=load, get_function={"run": launch}.get),
        ),
    )
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(kernel, "_loaded", {})
    return launches


def assemble(kernel, gpu, folder):
    """The assembler's report."""
    (folder / "run.ptx").write_text(kernel.ptx)
    command = [PTXAS, "-v", f"-arch={gpu}", "run.ptx", "-o", "run.cubin"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert ".extern" not in kernel.ptx
    return done.stdout + done.stderr


@needs_toolkit
@pytest.mark.parametrize("gpu", ["sm_80", "sm_90"])
@pytest.mark.parametrize("name", TRAININGS)
def test_ptx_assembles(name, gpu, tmp_path):
    report = assemble(case(name)[0], gpu, tmp_path)
    if name in ("euler", "adam", "table"):  # all in registers
        assert " 0 bytes stack frame, 0 bytes spill stores" in report


@needs_toolkit
def test_libdevice_has_every_function_of_the_c_library(tmp_path):
    def body(ops, x):
        return Turn([*(ops.primitive(f, x) for f in LIBM), *(ops.primitive(f, x, x + 1) for f in ("pow", "atan2"))])

    assemble(CudaKernel(body, 0.0), "sm_80", tmp_path)


def test_a_missing_libdevice_is_named_with_the_function(monkeypatch):
    monkeypatch.setattr(ptx, "toolkit_file", lambda name: None)
    with pytest.raises(ValueError, match=r"libdevice computes atan, .*; run pip install"):
        CudaKernel(lambda ops, x: Turn(ops.primitive("atan", x)), 0.0)


def test_only_the_recorder_fuses_and_a_thread_has_no_lanes():
    kernel = case("table")[0]
    assert set(re.findall(r"<(\d+) x", kernel.ir)) == {"1"}
    # The assembler may fuse any sum or product that does not state its rounding.
    assert set(re.findall(r"\b(?:add|sub|mul|div|fma)\.(\S*)f64", kernel.ptx)) == {"rn."}
    assert kernel.ptx.count("fma.rn.f64") >= kernel.ir.count("call <1 x double> @llvm.fmuladd") > 0


@pytest.mark.parametrize("name", CASES)
def test_threads_give_the_bits_of_the_cpu_kernel(name, monkeypatch):
    kernel, rows, expected = case(name)
    launches = stand_in(monkeypatch, kernel)
    monkeypatch.setattr(kernel, "first_fuel", 1)
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(kernel(rows).results, expected)
    assert len(launches) > 1


@pytest.mark.parametrize("count", [0, 1, cuda.BLOCK, cuda.BLOCK + 1])
def test_any_number_of_runs(count, monkeypatch):
    kernel = CudaKernel(*COUNTDOWN)
    stand_in(monkeypatch, kernel)
    found, expected = kernel(counts(count)), Kernel(*COUNTDOWN)(counts(count))
    np.testing.assert_array_equal(found.results, expected.results, strict=True)
    assert found.log.shape == expected.log.shape


@pytest.mark.parametrize("copies_are_cheap", [True, False])
def test_pulse_follows_each_slice_and_finished_runs_leave(copies_are_cheap, monkeypatch):
    kernel, pulses = CudaKernel(*COUNTDOWN), []
    launches, kernel.first_fuel = stand_in(monkeypatch, kernel), 1
    monkeypatch.setattr(programs, "SLICE_SECONDS", 0)
    monkeypatch.setattr(cuda, "_COPY_SHARE", 1e12 if copies_are_cheap else 1e-12)
    kernel(counts(5), lambda finished, states: pulses.append((finished, sorted(states[:, 0]))))
    assert [arguments[-2] for arguments in launches] == [5, 4, 3, 2, 1]
    finished = [1, 2, 3, 4] if copies_are_cheap else [0] * 4
    assert pulses == [(n, list(range(1, 6 - n))) for n in finished]
    assert launches[0][0].copies == 4 * copies_are_cheap


def test_an_endless_run_can_be_interrupted(monkeypatch):
    def interrupt(finished, states):
        raise KeyboardInterrupt

    kernel = CudaKernel(*COUNTDOWN)
    stand_in(monkeypatch, kernel)
    with pytest.raises(KeyboardInterrupt):
        kernel(np.array([[np.inf, 0, 0]]), interrupt)


def no_driver():
    raise RuntimeError("cudaErrorInsufficientDriver")


@pytest.mark.parametrize(
    ("cupy", "message"),
    [
        (None, r"needs CuPy.*; install training-dynamics\[cuda\]"),
        (
            SimpleNamespace(cuda=SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=no_driver))),
            r"no CUDA device \(cudaErrorInsufficientDriver\); check",
        ),
    ],
)
def test_what_is_missing_is_named(cupy, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    for call in (require_gpu, lambda: CudaKernel(*COUNTDOWN)(counts(1))):
        with pytest.raises(ValueError, match=message):
            call()


def test_a_real_gpu_agrees_with_the_cpu(monkeypatch):
    try:
        require_gpu()
    except ValueError as error:
        pytest.skip(str(error))
    for name in TRAININGS:
        kernel, rows, expected = case(name)
        monkeypatch.setattr(kernel, "first_fuel", 1)
        found = kernel(np.tile(rows, (30, 1)), lambda finished, states: None).results
        np.testing.assert_allclose(found, np.tile(expected, (30, 1)), rtol=1e-7, atol=1e-10, err_msg=name)


@pytest.mark.parametrize("analysis", [sweep, classify])
def test_the_device_option_reaches_the_gpu_kernel(analysis, monkeypatch):
    training, launches = Training(XOR.subs({}), Adam()), []
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ValueError, match="CuPy"):
        analysis(training, starts(9, 9), 0.05, steps=40, device="cuda")
    launch = CudaKernel.__call__

    def on_the_stand_in(kernel, *arguments):
        launches.append(stand_in(monkeypatch, kernel))
        return launch(kernel, *arguments)

    stand_in(monkeypatch, case("adam")[0])
    monkeypatch.setattr(CudaKernel, "__call__", on_the_stand_in)
    there, here = (analysis(training, starts(9, 9), 0.05, steps=40, device=device) for device in ("cuda", "cpu"))
    assert any(launches)
    np.testing.assert_array_equal(there.weights, here.weights)
