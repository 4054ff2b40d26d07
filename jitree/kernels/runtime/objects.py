"""Turning LLVM IR into an object file, and loading such a file. llvmlite does both, so no C compiler is needed."""

from functools import cache
from typing import Any, NamedTuple

from llvmlite import binding as llvm

from jitree.kernels.runtime.cpus import Cpu, levels

# A routine's IR is the same for every CPU, and defines the next two functions portably, as weak symbols. Where a CPU
# has an instruction for one of them, `emit` links in a definition that overrides the portable one.

PERMUTE = "jitree_permute"  # `simd` defines it lane by lane, and LLVM may not see that AVX2 does it in one instruction.
_PERMUTE_WITH_AVX2 = f"""
declare <8 x i32> @llvm.x86.avx2.permd(<8 x i32>, <8 x i32>)
define <8 x i32> @{PERMUTE}(<8 x i32> %lanes, <8 x i32> %order) alwaysinline {{
  %moved = call <8 x i32> @llvm.x86.avx2.permd(<8 x i32> %lanes, <8 x i32> %order)
  ret <8 x i32> %moved
}}
"""

PAUSE = "jitree_pause"  # The hint for a spin-wait. `atomics` defines it to do nothing, since some CPUs have none.
_PAUSE_ON_X86 = f"""
declare void @llvm.x86.sse2.pause()
define void @{PAUSE}() alwaysinline {{
  call void @llvm.x86.sse2.pause()
  ret void
}}
"""

# The relocation model that LLVM's loader needs, by the first three letters of the triple.
_RELOCATIONS = {"x86": "static", "ppc": "pic", "pow": "pic"}


class Lowered(NamedTuple):
    """The LLVM IR of a routine and all that it calls, for no CPU in particular."""

    text: str
    entry: str  # The name of the function to call.


class ObjectCode(NamedTuple):
    """A routine's machine code for one CPU."""

    imports: list[str]  # The outside symbols that it uses, apart from those of the C library that LLVM itself may call.
    content: bytes  # The object file.


def _target_machine(cpu: Cpu) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    relocation = _RELOCATIONS.get(cpu.triple[:3], "default")
    return llvm.Target.from_triple(cpu.triple).create_target_machine(
        cpu.name, ",".join(cpu.features), opt=3, reloc=relocation, codemodel="jitdefault", jit=True
    )


def _symbols(module: Any) -> list[Any]:
    return [*module.functions, *module.global_variables]


def _export_only(module: Any, entry: str, symbol: str) -> None:
    """Rename the entry point to `symbol`, and make every other definition internal, so that LLVM may drop it."""
    for value in _symbols(module):
        if value.name == entry:
            value.name = symbol
        elif not value.is_declaration:
            value.linkage = llvm.Linkage.internal


def _optimise(module: Any, machine: Any) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.slp_vectorization = False  # Numba has it off too, and the hot loops use explicit SIMD.
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)


def emit(lowered: Lowered, cpu: Cpu, symbol: str) -> ObjectCode:
    """Optimise a routine for a CPU, and return machine code that exports only its entry point, named `symbol`."""
    machine = _target_machine(cpu)
    module = llvm.parse_assembly(lowered.text)
    if "+avx2" in cpu.features:
        module.link_in(llvm.parse_assembly(_PERMUTE_WITH_AVX2))
    if cpu.triple.startswith("x86_64"):
        module.link_in(llvm.parse_assembly(_PAUSE_ON_X86))
    module.triple = cpu.triple
    module.data_layout = str(machine.target_data)
    _export_only(module, lowered.entry, symbol)
    _optimise(module, machine)
    declared = [value.name for value in _symbols(module) if value.is_declaration]
    imports = [name for name in declared if not name.startswith("llvm.")]
    return ObjectCode(imports, machine.emit_object(module))


@cache
def _engine() -> Any:
    """Return the process's one execution engine. It only loads object files, so the lowest level serves."""
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine(levels()[-1]))


def missing_imports(code: ObjectCode) -> list[str]:
    """Return the code's imports that this process lacks. LLVM would abort on loading code that has one."""
    _engine()  # Creating the engine adds the process's own symbols to those that LLVM searches.
    return [name for name in code.imports if not llvm.address_of_symbol(name)]


def load(code: ObjectCode, symbol: str) -> int:
    """Put machine code into memory for the life of the process, and return the address of its entry point."""
    engine = _engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(code.content))
    engine.finalize_object()
    return int(engine.get_function_address(symbol))
