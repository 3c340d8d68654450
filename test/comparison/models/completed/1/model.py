"""Has no config but its backend's name."""

import numpy as np
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    @staticmethod
    def auto_complete_config(config):
        config.set_max_batch_size(8)
        config.set_dynamic_batching()
        config.add_input({"name": "X", "data_type": "TYPE_INT32", "dims": [-1]})
        config.add_input({"name": "STEP", "data_type": "TYPE_INT32", "dims": [1], "optional": True})
        config.add_output({"name": "Y", "data_type": "TYPE_INT32", "dims": [-1]})
        config.set_model_transaction_policy({"decoupled": False})
        return config

    def execute(self, requests):
        return [respond(request) for request in requests]


def respond(request):
    step = pb_utils.get_input_tensor_by_name(request, "STEP")
    x = pb_utils.get_input_tensor_by_name(request, "X").as_numpy()
    return pb_utils.InferenceResponse([pb_utils.Tensor("Y", x + (step.as_numpy() if step else np.int32(1)))])
