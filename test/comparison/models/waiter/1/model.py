"""Waits to be cancelled, and tells what happens through files in the folder that the request names."""

import time
from pathlib import Path

import numpy as np
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def execute(self, requests):
        [request] = requests
        folder = Path(pb_utils.get_input_tensor_by_name(request, "FOLDER").as_numpy()[0].decode())
        sender = request.get_response_sender()
        (folder / "started").touch()
        while not request.is_cancelled() and not (folder / "given_up").exists():
            time.sleep(0.01)
        outcome = "cancelled" if request.is_cancelled() else "finished"
        response = pb_utils.InferenceResponse([pb_utils.Tensor("OUTCOME", np.array([outcome], object))])
        sender.send(response, pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
        (folder / outcome).touch()
