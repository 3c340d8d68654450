"""The stock Python clients, behind one `infer`. Their other methods are under `stock`."""

import queue
from contextlib import contextmanager

import numpy as np
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import np_to_triton_dtype

from .records import values_of


def text(*elements):
    return np.array(
        [element.encode() if isinstance(element, str) else element for element in elements], object
    )


def pairs(inputs):
    """Inputs are a dict of arrays, or pairs where a name is to come twice."""
    return inputs.items() if isinstance(inputs, dict) else inputs


def classes(outputs):
    """Outputs are a list of names, or a dict of how many classes to ask of each."""
    return outputs.items() if isinstance(outputs, dict) else [(name, 0) for name in outputs]


class Client:
    def __init__(self, server):
        self.server = server
        self.stock = self.connect()

    def infer(self, *arguments, **options):
        return self.record(self.result(*arguments, **options))

    def record(self, result):
        response = self.response_of(result)
        outputs = {
            output["name"]: {
                "datatype": output["datatype"],
                "shape": [int(dim) for dim in output["shape"]],
                "values": values_of(result.as_numpy(output["name"])),
            }
            for output in response.get("outputs", [])
        }
        described = ("id", "model_name", "model_version", "parameters")
        return {**{key: response[key] for key in described if key in response}, "outputs": outputs}


class HttpClient(Client):
    """Sends and asks for tensors in binary."""

    binary = True

    def connect(self):
        return tritonclient.http.InferenceServerClient(self.server.http)

    def ask(self, method, *arguments, **options):
        return getattr(self.stock, method)(*arguments, **options)

    def response_of(self, result):
        return result.get_response()

    def result(self, model, inputs, outputs=(), **options):
        api = tritonclient.http
        tensors = [
            api.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(
                array, self.binary
            )
            for name, array in pairs(inputs)
        ]
        wanted = [api.InferRequestedOutput(name, self.binary, count) for name, count in classes(outputs)]
        return self.stock.infer(model, tensors, outputs=wanted or None, **options)


class JsonClient(HttpClient):
    """Sends tensors as JSON, and gets as JSON those that it names."""

    binary = False


class GrpcClient(Client):
    def connect(self):
        return tritonclient.grpc.InferenceServerClient(self.server.grpc)

    def ask(self, method, *arguments, **options):
        return getattr(self.stock, method)(*arguments, **options, as_json=True)

    def response_of(self, result):
        return result.get_response(as_json=True)

    def request(self, model, inputs, outputs=(), **options):
        api = tritonclient.grpc
        tensors = [
            api.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
            for name, array in pairs(inputs)
        ]
        wanted = [api.InferRequestedOutput(name, count) for name, count in classes(outputs)]
        return {"model_name": model, "inputs": tensors, "outputs": wanted, **options}

    def result(self, *arguments, **options):
        return self.stock.infer(**self.request(*arguments, **options))


class StreamClient(GrpcClient):
    """Opens a stream for each request."""

    @contextmanager
    def stream(self, headers=None, cancel=False):
        """Gives a queue of results and errors. Leaving waits for the stream's end, unless it cancels."""
        received = queue.SimpleQueue()
        self.stock.start_stream(lambda result, error: received.put(error or result), headers=headers)
        try:
            yield received
        finally:
            self.stock.stop_stream(cancel_requests=cancel)

    def send(self, *arguments, **options):
        self.stock.async_stream_infer(**self.request(*arguments, **options))

    def result(self, *arguments, **options):
        with self.stream() as received:
            self.send(*arguments, **options)
            outcome = received.get()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome
