"""Sends a server the very bodies that the load will, and compares its answers with ONNX Runtime's."""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import grpc
import numpy as np
import tritonclient.grpc
import tritonclient.http
from tritonclient.grpc import service_pb2

from benchmarks.python.bodies import GRPC_PREFIX, Body, read_bodies
from benchmarks.python.models import Tensors

HOST = "127.0.0.1"
TIMEOUT_SECONDS = 30
TOLERANCE = 1e-4
LENGTH_HEADER = "Inference-Header-Content-Length"


def infer_over_http(port: int, model: str, body: Body) -> Tensors:
    headers = {"Content-Type": "application/json"}
    if body.json_length < len(body.data):
        headers = {"Content-Type": "application/octet-stream", LENGTH_HEADER: str(body.json_length)}
    with closing(HTTPConnection(HOST, port, timeout=TIMEOUT_SECONDS)) as connection:
        connection.request("POST", f"/v2/models/{model}/infer", body.data, headers)
        response = connection.getresponse()
        data = response.read()
    if response.status != 200:
        raise RuntimeError(f"HTTP {response.status}: {data.decode(errors='replace')}")
    result = tritonclient.http.InferResult.from_response_body(
        data, header_length=response.getheader(LENGTH_HEADER)
    )
    return {output["name"]: result.as_numpy(output["name"]) for output in result.get_response()["outputs"]}


def infer_over_grpc(port: int, body: Body) -> Tensors:
    with grpc.insecure_channel(f"{HOST}:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        call = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        data = call(body.data[GRPC_PREFIX.size :], timeout=TIMEOUT_SECONDS)
    response = service_pb2.ModelInferResponse.FromString(data)
    result = tritonclient.grpc.InferResult(response)
    return {output.name: result.as_numpy(output.name) for output in response.outputs}


def compare(actual: Tensors, expected: Tensors) -> None:
    if actual.keys() != expected.keys():
        raise AssertionError(f"Expected the outputs {sorted(expected)}, got {sorted(actual)}")
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, rtol=0, atol=TOLERANCE, err_msg=name, strict=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("encoding")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--in-flight", type=int, required=True)
    args = parser.parse_args()

    bodies = read_bodies(args.folder)
    answers = [dict(np.load(args.folder / f"{number}.answer.npz")) for number in range(len(bodies))]

    def check(number: int) -> None:
        if args.encoding == "grpc":
            compare(infer_over_grpc(args.port, bodies[number]), answers[number])
        else:
            compare(infer_over_http(args.port, args.model, bodies[number]), answers[number])

    # As many at once as under load, so that answers which went through a batch are checked too.
    numbers = [turn % len(bodies) for turn in range(max(len(bodies), args.in_flight))]
    with ThreadPoolExecutor(args.in_flight) as pool:
        try:
            list(pool.map(check, numbers))
        except (AssertionError, RuntimeError, OSError, grpc.RpcError) as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
