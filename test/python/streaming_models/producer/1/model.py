"""Sends a numbered text of each size, from a thread for each request. Files in FOLDER tell how far it is."""

import threading
import time
from pathlib import Path

import numpy as np
import triton_python_backend_utils as pb_utils

WAIT, NOT_UTF8 = -1, -2


def produce(sender, folder, sizes):
    with open(folder / "sent", "wb", buffering=0) as tally:
        for n, size in enumerate(sizes):
            while size == WAIT and not (folder / "released").exists() and not sender.is_cancelled():
                time.sleep(0.005)
            if sender.is_cancelled():
                (folder / "cancelled").touch()
                break
            text = b"\xe2\x82\n\ndata: {}\n\n" if size == NOT_UTF8 else b"x" * size
            outputs = {"N": np.array([n], np.int32), "TEXT": np.array([text], object)}
            sender.send(pb_utils.InferenceResponse([pb_utils.Tensor(*output) for output in outputs.items()]))
            tally.write(b".")
    sender.send(flags=pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL)


class TritonPythonModel:
    def execute(self, requests):
        for request in requests:
            folder, sizes = (tensor.as_numpy() for tensor in request.inputs())
            arguments = (request.get_response_sender(), Path(folder[0].decode()), sizes.tolist())
            threading.Thread(target=produce, args=arguments).start()
