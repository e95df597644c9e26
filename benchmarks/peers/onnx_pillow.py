"""The usual way to deploy: a float32 ONNX file on onnxruntime's defaults, with Pillow to decode and resize."""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

session = onnxruntime.InferenceSession(Path(sys.argv[1], "model.onnx"), providers=["CPUExecutionProvider"])
metadata = session.get_modelmeta().custom_metadata_map
labels, geometry = json.loads(metadata["labels"]), json.loads(metadata["geometry"])
files, right = sorted(Path(sys.argv[2]).glob("*/*")), 0
for file in files:
    image = np.asarray(Image.open(file).convert("RGB").resize((geometry["width"], geometry["height"])))
    right += labels[session.run(["probabilities"], {"image": image[None]})[0].argmax()] == file.parent.name
print(json.dumps({"accuracy": right / len(files)}))
