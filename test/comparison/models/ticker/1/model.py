"""Streams until it is cancelled, and then leaves a file in the folder that the request names."""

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
        while not sender.is_cancelled() and not (folder / "given_up").exists():
            sender.send(pb_utils.InferenceResponse([pb_utils.Tensor("TICK", np.array([True]))]))
            time.sleep(0.05)
        outcome = "cancelled" if sender.is_cancelled() else "finished"
        sender.send(flags=pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
        (folder / outcome).touch()
