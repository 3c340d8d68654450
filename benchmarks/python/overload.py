"""Writes the overload run's model, and as JSON some inputs with ONNX Runtime's answers to them."""

import argparse
import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from benchmarks.python import models

SEED = 1
CASES = 32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    random = np.random.default_rng(SEED)
    onnx.save(models.heavy_model(random), folder / "model.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    requests = [models.floats(random, 128) for _ in range(CASES)]
    cases = [
        {"x": inputs["x"][0].tolist(), "y": session.run(["y"], inputs)[0][0].tolist()} for inputs in requests
    ]
    (folder / "cases.json").write_text(json.dumps(cases))


if __name__ == "__main__":
    main()
