"""Other columns' tests, which place the rows that lack a split's value."""
