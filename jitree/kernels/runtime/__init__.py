"""What the kernels stand on: how they are compiled, cached, handed their arguments and launched."""
