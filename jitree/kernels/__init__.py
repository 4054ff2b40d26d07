"""Every compiled function. Internal: imports only NumPy, Numba and itself."""
