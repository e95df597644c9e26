"""Turn a folder of pictures into one verified ONNX classifier.

The public names are listed in `__init__.pyi`. Each loads on first use, so that `import zoo` is instant and
`zoo.Predictor` never imports torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
