"""Runs an ONNX file on the reference Triton, which has no ONNX backend, as a Python model."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        config = json.loads(args["model_config"])
        self.input_names = [tensor["name"] for tensor in config["input"]]
        self.output_names = [tensor["name"] for tensor in config["output"]]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(config["parameters"]["intra_op_thread_count"]["string_value"])
        self.session = onnxruntime.InferenceSession(Path(pb_utils.get_model_dir()) / "model.onnx", options)

    def execute(self, requests: list[Any]) -> list[Any]:
        # Triton hands over a batch as separate requests. Unless they are joined, batching gains nothing.
        parts = {
            name: [pb_utils.get_input_tensor_by_name(request, name).as_numpy() for request in requests]
            for name in self.input_names
        }
        batch = {name: np.concatenate(part) if len(part) > 1 else part[0] for name, part in parts.items()}
        outputs = list(zip(self.output_names, self.session.run(self.output_names, batch)))

        responses = []
        start = 0
        for rows in parts[self.input_names[0]]:
            end = start + len(rows)
            tensors = [pb_utils.Tensor(name, values[start:end]) for name, values in outputs]
            responses.append(pb_utils.InferenceResponse(tensors))
            start = end
        return responses
