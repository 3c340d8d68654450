"""Sends requests with Triton's Python client, and prints each one's `Y` or error.

Standard input holds `{http, grpc, runs}`. A run is a way, a model, and requests as `[id, x, start, end]`.
"""

import json
import queue
import sys

import numpy as np
import tritonclient.grpc as triton_grpc
import tritonclient.http as triton_http
from tritonclient.utils import InferenceServerException

GIVEN = json.load(sys.stdin)


def arguments(module, model, sequence_id, x, start, end):
    tensor = module.InferInput("X", [1, 1], "INT32").set_data_from_numpy(np.array([[x]], np.int32))
    position = {"sequence_id": sequence_id, "sequence_start": start, "sequence_end": end}
    return {"model_name": model, "inputs": [tensor], **position}


def over_http(model, requests):
    with triton_http.InferenceServerClient(GIVEN["http"]) as client:
        for request in requests:
            try:
                yield client.infer(**arguments(triton_http, model, *request)).as_numpy("Y").item()
            except InferenceServerException as error:
                yield f"{error.status()} {error.message()}"


def over_stream(model, requests):
    replies = queue.Queue()
    with triton_grpc.InferenceServerClient(
        GIVEN["grpc"], channel_args=[("grpc.enable_http_proxy", 0)]
    ) as client:
        client.start_stream(lambda result, error: replies.put((result, error)))
        for request in requests:
            client.async_stream_infer(**arguments(triton_grpc, model, *request))
        for _ in requests:
            result, error = replies.get(timeout=100)
            yield error.message() if error else result.as_numpy("Y").item()


WAYS = {"http": over_http, "stream": over_stream}
print(json.dumps([list(WAYS[way](model, requests)) for way, model, requests in GIVEN["runs"]]))
