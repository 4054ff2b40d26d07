"""Tests on a weighted sum of several columns."""
