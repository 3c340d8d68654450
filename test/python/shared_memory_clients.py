"""Uses system shared memory as Triton's Python client does, and prints what it saw.

Usage: shared_memory_clients.py HTTP GRPC KEY_PREFIX
"""

import json
import queue
import sys

import numpy as np
import tritonclient.grpc as grpc
import tritonclient.http as http
import tritonclient.utils.shared_memory as shm
from tritonclient.utils import serialize_byte_tensor

HTTP, GRPC, PREFIX = sys.argv[1:]


def infer(client, way, model, inputs, outputs):
    if way != "stream":
        return client.infer(model, inputs, outputs=outputs)
    results = queue.Queue()
    client.start_stream(lambda result, error: results.put(error or result))
    client.async_stream_infer(model, inputs, outputs=outputs)
    result = results.get()
    client.stop_stream()
    if isinstance(result, Exception):
        raise result
    return result


def region_names(client, way):
    status = client.get_system_shared_memory_status()
    return [region["name"] for region in status] if way == "http" else list(status.regions)


def use(way, handle, key):
    api = http if way == "http" else grpc
    client = api.InferenceServerClient(HTTP if way == "http" else GRPC)
    client.unregister_system_shared_memory()
    client.unregister_cuda_shared_memory()
    client.register_system_shared_memory("data", key, 192, offset=64)
    seen = {"registered": region_names(client, way)}

    # One input and one output are in the region, and the others are in the messages.
    shm.set_shared_memory_region(handle, [np.array([[5, 7]], np.float32)], offset=64 + 8)
    a = api.InferInput("A", [1, 2], "FP32")
    a.set_shared_memory("data", 8, offset=8)
    b = api.InferInput("B", [1, 2], "FP32")
    b.set_data_from_numpy(np.array([[1, 2]], np.float32))
    total = api.InferRequestedOutput("SUM")
    total.set_shared_memory("data", 16, offset=32)
    result = infer(client, way, "add_sub", [a, b], [total, api.InferRequestedOutput("DIFFERENCE")])
    described = result.get_output("SUM")
    shape = described["shape"] if way == "http" else list(described.shape)
    seen["sum"] = shm.get_contents_as_numpy(handle, np.float32, shape, offset=64 + 32).tolist()
    seen["difference"] = result.as_numpy("DIFFERENCE").tolist()

    words = serialize_byte_tensor(np.array([["piña".encode(), b""]], object))
    shm.set_shared_memory_region(handle, [words], offset=64)
    given = api.InferInput("IN", [1, 2], "BYTES")
    given.set_shared_memory("data", len(words.item()))
    echoed = api.InferRequestedOutput("OUT")
    echoed.set_shared_memory("data", 64, offset=128)
    infer(client, way, "echo_BYTES", [given], [echoed])
    seen["words"] = [word.decode() for word in shm.get_contents_as_numpy(handle, np.object_, [2], offset=192)]

    client.unregister_system_shared_memory("data")
    seen["left"] = region_names(client, way)
    client.close()
    return seen


def with_region(way):
    key = f"/{PREFIX}-{way}"
    handle = shm.create_shared_memory_region(way, key, 256)
    try:
        return use(way, handle, key)
    finally:
        shm.destroy_shared_memory_region(handle)


print(json.dumps({way: with_region(way) for way in ("http", "grpc", "stream")}))
