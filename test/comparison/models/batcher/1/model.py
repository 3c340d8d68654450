"""Waits for four rows, and tells each request the rows of those that shared its batch."""

import numpy as np
import triton_python_backend_utils as pb_utils

REFUSE, RAISE = -1, -2


class TritonPythonModel:
    def execute(self, requests):
        inputs = [pb_utils.get_input_tensor_by_name(request, "X").as_numpy() for request in requests]
        if any(x[0, 0] == RAISE for x in inputs):
            raise ValueError("the whole batch fails")
        return [respond(x, sorted(len(other) for other in inputs)) for x in inputs]


def respond(x, rows):
    if x[0, 0] == REFUSE:
        return pb_utils.InferenceResponse(error=pb_utils.TritonError("this request alone fails"))
    batch = np.tile(np.array(rows, np.int32), (len(x), 1))
    return pb_utils.InferenceResponse([pb_utils.Tensor("Y", 2 * x), pb_utils.Tensor("BATCH", batch)])
