"""The learner of binary trees: CART, extra and oblique trees."""
