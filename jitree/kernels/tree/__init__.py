"""The node format, and passes over a finished tree."""
