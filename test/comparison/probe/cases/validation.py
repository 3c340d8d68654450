import json
import struct

import numpy as np

from ..records import attempt
from ..registry import PROTOCOLS, case

ROW = np.float32([[1, 2, 3]])
BOTH = {"A": ROW, "B": ROW}

#: The fragment, and the arguments of `infer`.
BAD_REQUESTS = {
    "unknown_model": ("Request for unknown model: 'absent' is not found", {"model": "absent"}),
    "unknown_version": (
        "Request for unknown model: 'add_sub' version 9 is not found",
        {"model_version": "9"},
    ),
    "missing_input": (
        "[request id: r1] expected 2 inputs but got 1 inputs for model 'add_sub'. Got input(s) ['A'], "
        "but missing required input(s) ['B']. Please provide all required input(s).",
        {"inputs": {"A": ROW}, "request_id": "r1"},
    ),
    "missing_input_beside_optional": (
        "[request id: <id_unknown>] expected number of inputs between 1 and 2 but got 0 inputs",
        {"model": "completed", "inputs": {}},
    ),
    "unknown_input": ("unexpected inference input 'C' for model 'add_sub'", {"inputs": {"A": ROW, "C": ROW}}),
    "unknown_output": ("unexpected inference output 'C' for model 'add_sub'", {"outputs": ["C"]}),
    "repeated_input": ("input 'A' already exists in request", {"inputs": [("A", ROW), ("A", ROW)]}),
    "wrong_type": (
        "inference input 'B' data-type is 'INT32', but model 'add_sub' expects 'FP32'",
        {"inputs": {"A": ROW, "B": np.int32(ROW)}},
    ),
    "wrong_shape": (
        "unexpected shape for input 'B' for model 'add_sub'. Expected [-1,3], got [1,2]",
        {"inputs": {"A": ROW, "B": ROW[:, :2]}},
    ),
    "batch_too_large": (
        "inference request batch-size must be <= 4 for 'add_sub'",
        {"inputs": dict.fromkeys("AB", np.repeat(ROW, 5, 0))},
    ),
    "batch_sizes_differ": (
        "batch size does not match other inputs",
        {"inputs": {"A": ROW, "B": np.repeat(ROW, 2, 0)}},
    ),
}


@case(["http", "grpc", "stream"], each=BAD_REQUESTS)
def request(client, row):
    fragment, changes = row
    return attempt(fragment, client.infer, **{"model": "add_sub", "inputs": BOTH, **changes})


@case(PROTOCOLS)
def repeated_output(client):
    return attempt("output 'SUM' already exists in request", client.infer, "add_sub", BOTH, ["SUM", "SUM"])


def tensor(datatype, shape, **members):
    return {"inputs": [{"name": f"IN_{datatype}", "datatype": datatype, "shape": shape, **members}]}


ONE = tensor("INT32", [1, 1], data=[1])

BAD_JSON = {
    "malformed": ("failed to parse the request JSON buffer", b'{"inputs": [}'),
    "negative_dim": (
        "Unable to parse 'shape': attempt to access JSON non-unsigned-integer as unsigned-integer",
        tensor("INT32", [1, -1], data=[1]),
    ),
    "number_for_string": ("attempt to access JSON non-string as string", tensor("BYTES", [1, 1], data=[1])),
    "too_little_data": ("does not match true shape", tensor("INT32", [1, 2], data=[1])),
    "fraction_for_integer": ("Unable to parse 'data'", tensor("INT32", [1, 1], data=[1.0])),
    "out_of_range": ("does not fit UINT8", tensor("UINT8", [1, 1], data=[300])),
    "half_floats": ("data via JSON is not supported", tensor("FP16", [1, 1], data=[0.5])),
    "array_parameter": ("parameter 'p' has invalid type", {**ONE, "parameters": {"p": [1]}}),
    "null_parameter": ("parameter 'p' has invalid type", {**ONE, "parameters": {"p": None}}),
    "reserved_parameter": ("reserved for Triton usage", {**ONE, "parameters": {"triton_p": 1}}),
}


def without_envelope(record):
    return (
        {"status": record["status"], "data": record["body"]["outputs"][0]["data"]}
        if "body" in record
        else record
    )


@case(each=BAD_JSON)
def json_body(server, row):
    fragment, body = row
    return without_envelope(server.fetch("/v2/models/echo/infer", body).record(fragment))


@case()
def nested_data(server):
    return server.fetch("/v2/models/echo/infer", tensor("INT32", [2, 2], data=[[1, 2], [3, 4]])).record()


@case()
def float_digits(server):
    return without_envelope(
        server.fetch("/v2/models/echo/infer", tensor("FP32", [1, 1], data=[0.1])).record()
    )


WORD = struct.pack("<I", 1) + b"w"

#: The fragment, the datatype of two elements, the size that is declared for them, and the bytes.
BAD_BINARY = {
    "wrong_byte_count": (
        "input byte size mismatch for input 'IN_INT32' for model 'echo'. Expected 8, got 4",
        *("INT32", 4, bytes(4)),
    ),
    "too_short": ("unexpected size for input 'IN_INT32'", "INT32", 8, bytes(4)),
    "too_long": ("unexpected additional input data", "INT32", 8, bytes(12)),
    "too_few_strings": ("expected 2 string elements for inference input 'IN_BYTES'", "BYTES", 5, WORD),
    "too_many_strings": (
        "unexpected number of string elements 3 for inference input 'IN_BYTES'",
        *("BYTES", 15, 3 * WORD),
    ),
}


@case(each=BAD_BINARY)
def binary_body(server, row):
    fragment, datatype, size, data = row
    header = json.dumps(tensor(datatype, [1, 2], parameters={"binary_data_size": size})).encode()
    headers = {"Inference-Header-Content-Length": len(header)}
    return server.fetch("/v2/models/echo/infer", header + data, headers).record(fragment)


RAW = {"Inference-Header-Content-Length": 0}


@case()
def raw_body(server):
    reply = server.fetch("/v2/models/quirky/infer", b"from_dlpack", RAW)
    return [reply.status, reply.content_type, reply.body[-8:].hex()]


@case()
def raw_body_for_two_inputs(server):
    fragment = "Raw request must only have 1 input (found 1) to be deduced but got 2 inputs in"
    return server.fetch("/v2/models/add_sub/infer", bytes(12), RAW).record(fragment)


@case()
def unknown_encoding(server):
    return server.fetch("/v2/models/echo/infer", ONE, {"Content-Encoding": "br"}).status


@case(
    each={
        "unknown": "/v2/nothing",
        "wrong_method": "/v2/models/echo/infer",
        "trailing_slash": "/v2/models/echo/",
    }
)
def route(server, path):
    return server.fetch(path).status
