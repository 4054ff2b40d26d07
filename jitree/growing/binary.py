"""Growing binary trees."""


def grow_tree(*args):
    raise NotImplementedError


grow_forest = grow_tree
