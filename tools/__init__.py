"""Scripts that keep the docstrings and the reference page in step with the code."""
