"""A program on an NVIDIA GPU. CuPy only moves memory and launches, so it needs no compiler of its own."""

import math
import time
from typing import Any

import numpy as np

from symbolic.formulas.numbers import Floats
from symbolic.kernels.lowering import Module
from symbolic.kernels.programs import Body, Output, Pulse, first_fuel, next_fuel, record
from symbolic.kernels.ptx import compile_ptx
from symbolic.kernels.threads import write_thread

BLOCK = 64  # small, so that a few thousand runs already reach every multiprocessor
_RUNS_AT_ONCE = 10_000  # about what a small GPU holds
_COPY_SHARE = 0.05  # of the time may go on fetching states for `pulse`


def require_gpu() -> Any:
    """CuPy, if it has a device to run on."""
    try:
        import cupy
    except ImportError as error:
        raise ValueError(
            "Running on a GPU needs CuPy, which could not be imported; "
            "install training-dynamics[cuda], or run on the CPU."
        ) from error
    try:
        cupy.cuda.runtime.getDeviceCount()  # raises for no device, and for no driver
    except RuntimeError as error:
        raise ValueError(
            f"CuPy finds no CUDA device ({error}); check the GPU and its driver with nvidia-smi, or run on the CPU."
        ) from error
    return cupy


class CudaKernel:
    """A `Kernel` with one run in each thread of a GPU. It keeps no log, and only a call needs the GPU."""

    def __init__(self, body: Body, shape: Any) -> None:
        turn = record(body, shape)
        module = Module([*turn.state, turn.done, *turn.result], spare_lanes=False)
        self.ir = write_thread(module, turn)
        self.ptx = compile_ptx(self.ir)
        self.data, self.first_fuel = turn.data, first_fuel(module, turn.data)
        self.inputs, self.outputs = len(turn.inputs), len(turn.result)
        self._loaded: dict[int, Any] = {}

    def __call__(self, rows: Floats, pulse: Pulse | None = None) -> Output:
        """`pulse` is called after every slice, but with an earlier slice's news while a copy would cost too much."""
        cupy, count = require_gpu(), len(rows)
        rows = np.ascontiguousarray(rows, dtype=np.float64).reshape(count, self.inputs)
        launch, began = self._function(cupy), time.perf_counter()
        states, results = cupy.asarray(rows), cupy.empty((count, self.outputs), np.float64)
        queue, later = cupy.asarray(np.arange(count, dtype=np.int64)), cupy.empty(count, np.int64)
        data, seen, copy_due = cupy.asarray(self.data), rows, _next_copy(began)
        waiting, fuel = count, max(1, self.first_fuel // (1 + count // _RUNS_AT_ONCE))
        while waiting:
            left, began = cupy.zeros(1, np.int64), time.perf_counter()
            arguments = (states, results, data, queue, later, left, np.int64(waiting), np.int64(fuel))
            launch((math.ceil(waiting / BLOCK),), (BLOCK,), arguments)
            waiting, queue, later = int(left.get()[0]), later, queue  # `get` waits for the launch
            ended = time.perf_counter()
            fuel = next_fuel(fuel, ended - began)
            if pulse and waiting:
                if ended >= copy_due:
                    seen = states.get()[queue.get()[:waiting]]
                    copy_due = _next_copy(ended)
                pulse(count - len(seen), seen)
        return Output(results.get(), np.empty((0, 0)))

    def _function(self, cupy: Any) -> Any:
        """Loaded once for each device. `RawModule` would take PTX only from a file."""
        device = cupy.cuda.runtime.getDevice()
        if device not in self._loaded:
            module = cupy.cuda.Module()
            module.load(self.ptx.encode())
            self._loaded[device] = module.get_function("run")
        return self._loaded[device]


def _next_copy(began: float) -> float:
    """When another copy is affordable, after one that has just ended."""
    return began + (time.perf_counter() - began) / _COPY_SHARE
