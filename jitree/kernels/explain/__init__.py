"""Kernels that explain a fitted model."""
