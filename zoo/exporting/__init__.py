"""Building ONNX graphs from PyTorch modules, and other forms of a finished one."""
