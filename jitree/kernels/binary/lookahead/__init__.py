"""Looking ahead: `trials` grows small trees on both sides of many tests, and `plan` grows the tree that was chosen."""
