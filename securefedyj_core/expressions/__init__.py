"""The language in which a step says what it does. One expression gives the fit, the features, ONNX and SQL."""
