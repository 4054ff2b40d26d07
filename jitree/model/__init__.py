"""Fitted models as flat arrays. Internal, apart from the stable fields of `Tree`."""
