"""Speed and accuracy beside other libraries. Run each module with `python -m benchmarks.<name>`."""
