"""A model as one SELECT, in the dialects of four engines."""
