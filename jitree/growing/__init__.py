"""The Python side of growing trees: it lays out memory, launches kernels in slices and gathers the `Tree`s."""
