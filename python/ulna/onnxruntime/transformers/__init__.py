"""Of ONNX Runtime's tools for transformers, only the part that Optimum needs to run a model."""
