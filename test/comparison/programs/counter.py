"""A decoupled model that sends 1, 2, ... up to X. If X is negative it sends 1, and then fails."""

import numpy as np
import triton_python_backend_utils as pb_utils

FINAL = pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL


class TritonPythonModel:
    def execute(self, requests):
        for request in requests:
            limit = pb_utils.get_input_tensor_by_name(request, "X").as_numpy().item()
            sender = request.get_response_sender()
            for number in range(1, limit + 1) if limit >= 0 else [1]:
                sender.send(pb_utils.InferenceResponse([pb_utils.Tensor("Y", np.int32([number]))]))
            if limit >= 0:
                sender.send(flags=FINAL)
            else:
                sender.send(pb_utils.InferenceResponse(error=pb_utils.TritonError("told to fail")), FINAL)
