"""From LLVM's IR to an object file, and from that to an address. llvmlite does both, so no C compiler is needed."""

from functools import cache
from typing import Any, NamedTuple

from llvmlite import binding as llvm

from jitree.kernels.runtime.cpus import Cpu, levels

PERMUTE = "jitree_permute"  # `lanes` defines it portably, but LLVM may not see that AVX2 has an instruction for it
_PERMUTE_WITH_AVX2 = f"""
declare <8 x i32> @llvm.x86.avx2.permd(<8 x i32>, <8 x i32>)
define <8 x i32> @{PERMUTE}(<8 x i32> %lanes, <8 x i32> %order) alwaysinline {{
  %moved = call <8 x i32> @llvm.x86.avx2.permd(<8 x i32> %lanes, <8 x i32> %order)
  ret <8 x i32> %moved
}}
"""
PAUSE = "jitree_pause"  # `atomics` defines it to do nothing, which is all that some CPUs offer
_PAUSE_ON_X86 = f"""
declare void @llvm.x86.sse2.pause()
define void @{PAUSE}() alwaysinline {{
  call void @llvm.x86.sse2.pause()
  ret void
}}
"""


class Lowered(NamedTuple):
    """A routine and all that it calls, for no CPU in particular."""

    text: str
    entry: str


class ObjectCode(NamedTuple):
    imports: list[str]  # the outside symbols that it uses, apart from the C library's that LLVM itself may call
    content: bytes


def _machine(cpu: Cpu) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    relocation = {"x86": "static", "ppc": "pic", "pow": "pic"}.get(cpu.triple[:3], "default")  # what LLVM can load
    return llvm.Target.from_triple(cpu.triple).create_target_machine(
        cpu.name, ",".join(cpu.features), opt=3, reloc=relocation, codemodel="jitdefault", jit=True
    )


def emit(lowered: Lowered, cpu: Cpu, symbol: str) -> ObjectCode:
    """Optimise a routine for a CPU, and make machine code in which only `symbol`, its entry, can be seen."""
    machine = _machine(cpu)
    module = llvm.parse_assembly(lowered.text)
    if "+avx2" in cpu.features:
        module.link_in(llvm.parse_assembly(_PERMUTE_WITH_AVX2))
    if cpu.triple.startswith("x86_64"):
        module.link_in(llvm.parse_assembly(_PAUSE_ON_X86))
    module.triple, module.data_layout = cpu.triple, str(machine.target_data)
    for value in (*module.functions, *module.global_variables):
        if value.name == lowered.entry:
            value.name = symbol
        elif not value.is_declaration:
            value.linkage = llvm.Linkage.internal
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.slp_vectorization = False  # as in Numba; the hot loops have explicit lanes
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    outside = [value.name for value in (*module.functions, *module.global_variables) if value.is_declaration]
    return ObjectCode([name for name in outside if not name.startswith("llvm.")], machine.emit_object(module))


@cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(levels()[-1]))


def missing(code: ObjectCode) -> list[str]:
    """The imports that this process lacks. LLVM would abort on one."""
    _engine()  # which opens the process's own symbols to the search
    return [name for name in code.imports if not llvm.address_of_symbol(name)]


def load(code: ObjectCode, symbol: str) -> int:
    """Put machine code into memory for the life of the process, and return the address of its entry."""
    _engine().add_object_file(llvm.ObjectFileRef.from_data(code.content))
    _engine().finalize_object()
    return int(_engine().get_function_address(symbol))
