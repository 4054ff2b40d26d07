"""Kernels that send rows through fitted trees."""
