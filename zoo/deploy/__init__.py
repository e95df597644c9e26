"""The ONNX file: writing it, which needs torch, and running it, which does not."""
