"""Writes the overload run's model, and as JSON some inputs with ONNX Runtime's answers to them."""

import argparse
import json
import statistics
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from benchmarks.python import models

SEED = 1
CASES = 32
TRIAL_VIEWS = 128
TRIAL_ROWS = 8
TRIAL_RUNS = 40


def views_for(capacity: float) -> int:
    """How many views let one core of this machine run about `capacity` rows a second."""
    random = np.random.default_rng(SEED)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        models.heavy_model(random, TRIAL_VIEWS).SerializeToString(), options
    )
    batch = {"x": random.random((TRIAL_ROWS, 128), dtype=np.float32)}
    seconds = []
    for _ in range(TRIAL_RUNS):
        began = time.perf_counter()
        session.run(["y"], batch)
        seconds.append(time.perf_counter() - began)
    return max(1, round(TRIAL_VIEWS * TRIAL_ROWS / statistics.median(seconds) / capacity))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("capacity", type=float, help="rows a second on one core")
    arguments = parser.parse_args()
    folder = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)

    random = np.random.default_rng(SEED)
    onnx.save(models.heavy_model(random, views_for(arguments.capacity)), folder / "model.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    requests = [models.floats(random, 128) for _ in range(CASES)]
    cases = [
        {"x": inputs["x"][0].tolist(), "y": session.run(["y"], inputs)[0][0].tolist()} for inputs in requests
    ]
    (folder / "cases.json").write_text(json.dumps(cases))


if __name__ == "__main__":
    main()
