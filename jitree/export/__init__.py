"""Fitted models as text, rules, pictures and other languages. Internal, apart from the `export_` functions."""
