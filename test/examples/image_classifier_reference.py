"""Classifies scikit-learn's two photographs with Pillow and ONNX Runtime, prepared as timm evaluates them."""

import json
import sys
from importlib.resources import files

import numpy as np
import onnxruntime
from PIL import Image

session = onnxruntime.InferenceSession(json.load(sys.stdin)["model"])


def classify(name):
    path = str(files("sklearn") / "datasets" / "images" / f"{name}.jpg")
    image = Image.open(path).convert("RGB")
    width, height = (round(side * 235 / min(image.size)) for side in image.size)
    left, top = (width - 224) // 2, (height - 224) // 2
    centre = image.resize((width, height), Image.Resampling.BICUBIC).crop((left, top, left + 224, top + 224))
    pixels = (np.asarray(centre) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    feed = {"pixels": pixels.transpose(2, 0, 1)[None].astype(np.float32)}
    return {
        "path": path,
        "pixels": feed["pixels"].ravel().tolist(),
        "probabilities": session.run(None, feed)[0][0].tolist(),
    }


json.dump({name: classify(name) for name in ("china", "flower")}, sys.stdout)
