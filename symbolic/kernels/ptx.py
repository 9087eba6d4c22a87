"""IR compiled to PTX, which NVIDIA's driver turns into code for its own GPU."""

import os
import sys
from functools import lru_cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

_TRIPLE = "nvptx64-nvidia-cuda"
_OLDEST_GPU, _VERSION = "sm_60", "+ptx70"  # PTX runs on every later GPU and driver


def toolkit_file(name: str) -> Path | None:
    """A file of the CUDA toolkit, from NVIDIA's wheel, from conda or from the system."""
    wheels = [Path(folder, "nvidia", "cuda_nvcc") for folder in sys.path]
    others = [os.environ.get("CUDA_PATH"), os.environ.get("CUDA_HOME"), sys.prefix, "/usr/local/cuda"]
    return next((path for root in [*wheels, *others] if root and (path := Path(root, name)).is_file()), None)


@lru_cache(maxsize=128)
def compile_ptx(ir: str) -> str:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(_TRIPLE).create_target_machine(_OLDEST_GPU, _VERSION, opt=2)
    module = _for_gpu(llvm.parse_assembly(ir), machine)
    missing = [f for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")]
    if missing:
        _link_libdevice(module, missing, machine)
    module.verify()
    return str(machine.emit_assembly(module))


def _for_gpu(module: Any, machine: Any) -> Any:
    module.triple, module.data_layout = _TRIPLE, str(machine.target_data)
    return module


def _link_libdevice(module: Any, missing: list[Any], machine: Any) -> None:
    """A GPU has no C library; libdevice has the same functions under a prefix."""
    path = toolkit_file("nvvm/libdevice/libdevice.10.bc")
    if path is None:
        names = ", ".join(sorted(function.name for function in missing))
        raise ValueError(
            f"On a GPU, NVIDIA's libdevice computes {names}, and it was not found; "
            "run pip install nvidia-cuda-nvcc-cu12, or set CUDA_PATH to a CUDA toolkit."
        )
    for function in missing:
        function.name = "__nv_" + function.name
    module.link_in(_for_gpu(llvm.parse_bitcode(path.read_bytes()), machine))
    for function in module.functions:
        if not function.is_declaration and function.name != "run":
            function.linkage = "internal"  # so that the unused ones can be dropped
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_always_inliner_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
