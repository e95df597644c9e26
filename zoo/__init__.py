"""Turn a folder of pictures into one verified ONNX classifier.

The public names are listed in `__init__.pyi`. Each loads on first use, so that `import zoo` is instant and
`zoo.Predictor` never imports torch.
"""

import os

import lazy_loader

# onnxruntime reads this when it is imported. Without it, it keeps a device id and events in the home folder.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
