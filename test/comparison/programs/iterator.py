"""An iterative model. In each of X steps it sends the steps left, the flags, and whether it has an id."""

import numpy as np
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def initialize(self, args):
        self.left = {}

    def execute(self, requests):
        for request in requests:
            sequence = request.correlation_id()
            steps = pb_utils.get_input_tensor_by_name(request, "X").as_numpy().item()
            left = self.left.pop(sequence, steps) - 1
            told = pb_utils.Tensor("Y", np.int32([left, request.flags(), bool(sequence)]))
            flags = 0 if left else pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL
            request.get_response_sender().send(pb_utils.InferenceResponse([told]), flags)
            if left:
                self.left[sequence] = left
                request.set_release_flags(pb_utils.TRITONSERVER_REQUEST_RELEASE_RESCHEDULE)
