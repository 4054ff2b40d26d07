"""A user's table as the arrays that the kernels read. Internal."""
