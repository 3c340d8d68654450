"""Doubles each request's input."""

from typing import Any

import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def execute(self, requests: list[Any]) -> list[Any]:
        responses = []
        for request in requests:
            x = pb_utils.get_input_tensor_by_name(request, "x")
            assert x is not None
            responses.append(pb_utils.InferenceResponse([pb_utils.Tensor("y", x.as_numpy() * 2)]))
        return responses
