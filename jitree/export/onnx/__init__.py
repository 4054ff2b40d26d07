"""`export_onnx`: `model` assembles a `graph` from the `trees` and the output `stages`."""
