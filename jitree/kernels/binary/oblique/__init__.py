"""Oblique tests, which put a threshold on a weighted sum of several columns."""
