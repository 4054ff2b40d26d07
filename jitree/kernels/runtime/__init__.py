"""The infrastructure of the kernels: how they are compiled, cached, given their arguments and launched.

    compiling    compile, objects, cpus, cache, numba_private, garbage
    arguments    structs (typed records), spans (flat arrays), scratch_layout (where a struct's scratch lies)
    threads      launch (the one `prange` driver), cores, thread_team, atomics
    arithmetic   simd and simd_operators (SIMD vectors), logarithm, words (bit operations)

Many functions here are Numba intrinsics. An intrinsic runs at compile time: it receives its arguments' types, and
returns a signature and a function that generates LLVM IR. A kernel calls it without the first parameter, `typing`.
"""
