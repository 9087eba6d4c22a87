"""LLVM: what this processor offers, and IR compiled for it."""

import ctypes
import threading
from functools import cache, lru_cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm

_POINTER, _INTEGER = ctypes.c_void_p, ctypes.c_int64
_RUN = ctypes.CFUNCTYPE(ctypes.c_int32, _POINTER, _POINTER, _INTEGER, *[_POINTER] * 4, _INTEGER)
_compiling = threading.Lock()


class Processor(NamedTuple):
    name: str
    features: str

    @property
    def width(self) -> int:
        """The doubles in one vector register."""
        features = self.features.split(",")
        return 8 if "+avx512f" in features else 4 if "+avx" in features else 2


class Code(NamedTuple):
    run: Any
    engine: Any  # owns the memory that `run` points into


@cache
def host() -> Processor:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return Processor(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


@lru_cache(maxsize=128)
def compile_ir(ir: str, processor: Processor) -> Code:
    """No IR passes run: the recorder has already folded, shared and hoisted."""
    host()  # loads the native target, which a named processor needs too
    with _compiling:
        target = llvm.Target.from_triple(llvm.get_process_triple())
        machine = target.create_target_machine(processor.name, processor.features, opt=2, jit=True)
        module = llvm.parse_assembly(ir)
        module.verify()
        engine = llvm.create_mcjit_compiler(module, machine)
        engine.finalize_object()
        return Code(_RUN(engine.get_function_address("run")), engine)
