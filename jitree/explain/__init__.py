"""Explaining fitted models and their splits. The public names are exported by `jitree`."""
