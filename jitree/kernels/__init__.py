"""All the code that Numba compiles. This package is internal, and imports only NumPy, Numba and itself."""
