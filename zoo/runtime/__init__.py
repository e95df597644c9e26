"""Running an exported file on onnxruntime. Nothing here imports torch."""
