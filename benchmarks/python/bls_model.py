"""Calls the model `tiny` for each request."""

from typing import Any

import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def execute(self, requests: list[Any]) -> list[Any]:
        responses = []
        for request in requests:
            call = pb_utils.InferenceRequest(
                model_name="tiny", inputs=request.inputs(), requested_output_names=["y"]
            )
            result = call.exec()
            if result.has_error():
                raise pb_utils.TritonModelException(str(result.error()))
            responses.append(pb_utils.InferenceResponse(result.output_tensors()))
        return responses
