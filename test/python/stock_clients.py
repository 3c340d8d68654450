"""Makes calls with Triton's and gRPC's own Python clients, and keeps their connections open in between.

Usage: stock_clients.py HTTP_ADDRESS GRPC_ADDRESS. Each line of standard input is `[function, ...arguments]`
in JSON, and is answered by a line. Bytes travel as hex.
"""

import json
import queue
import sys

import grpc
import numpy as np
import tritonclient.grpc as triton_grpc
import tritonclient.http as triton_http
from google.protobuf import descriptor_pool, json_format, message_factory
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from tritonclient.utils import (
    InferenceServerException,
    deserialize_bytes_tensor,
    serialize_byte_tensor,
    triton_to_np_dtype,
)

CLIENTS = {
    "http": triton_http.InferenceServerClient(sys.argv[1]),
    "grpc": triton_grpc.InferenceServerClient(sys.argv[2]),
}
CHANNEL = grpc.insecure_channel(sys.argv[2], [("grpc.enable_http_proxy", 0)])


def method(protocol, name, arguments):
    result = getattr(CLIENTS[protocol], name)(*arguments)
    is_message = hasattr(result, "DESCRIPTOR")
    return json_format.MessageToDict(result, preserving_proto_field_name=True) if is_message else result


def to_input(module, tensor, **options):
    data, datatype = bytes.fromhex(tensor["hex"]), tensor["datatype"]
    if datatype == "BYTES":
        array = deserialize_bytes_tensor(data)
    else:
        array = np.frombuffer(data, triton_to_np_dtype(datatype))
    result = module.InferInput(tensor["name"], tensor["shape"], datatype)
    return result.set_data_from_numpy(array.reshape(tensor["shape"]), **options)


def describe_output(array):
    data = serialize_byte_tensor(array).item() if array.dtype == object else array.tobytes()
    return {"shape": array.shape, "hex": data.hex()}


def infer_on_stream(**request):
    answers = queue.Queue()
    CLIENTS["grpc"].start_stream(lambda result, error: answers.put((result, error)))
    try:
        CLIENTS["grpc"].async_stream_infer(**request)
        result, error = answers.get()
    finally:
        CLIENTS["grpc"].stop_stream()
    if error:
        raise error
    return result


def infer(way, model, inputs, outputs, options):
    over_http = way in ("json", "binary")
    module = triton_http if over_http else triton_grpc
    encoding = {"binary_data": way == "binary"} if over_http else {}
    send = infer_on_stream if way == "stream" else CLIENTS["http" if over_http else "grpc"].infer
    result = send(
        model_name=model,
        inputs=[to_input(module, tensor, **encoding) for tensor in inputs],
        outputs=[module.InferRequestedOutput(**output, **encoding) for output in outputs] or None,
        **options,
    )
    response = result.get_response() if over_http else result.get_response(as_json=True)
    described = {
        output["name"]: {"datatype": output["datatype"], **describe_output(result.as_numpy(output["name"]))}
        for output in response["outputs"]
    }
    return {**response, "outputs": described, "raw_output_contents": None}


def health():
    response = health_pb2_grpc.HealthStub(CHANNEL).Check(health_pb2.HealthCheckRequest(service="anything"))
    return health_pb2.HealthCheckResponse.ServingStatus.Name(response.status)


def list_services():
    return list(ProtoReflectionDescriptorDatabase(CHANNEL).get_services())


def call_by_reflection(service, name, request):
    """Calls a method knowing nothing but what the server says of itself, as grpcurl does."""
    pool = descriptor_pool.DescriptorPool(ProtoReflectionDescriptorDatabase(CHANNEL))
    described = pool.FindServiceByName(service).FindMethodByName(name)
    request_type, response_type = map(
        message_factory.GetMessageClass, (described.input_type, described.output_type)
    )
    send = CHANNEL.unary_unary(f"/{service}/{name}", request_type.SerializeToString, response_type.FromString)
    response = send(json_format.ParseDict(request, request_type()))
    return json_format.MessageToDict(response, preserving_proto_field_name=True)


for line in sys.stdin:
    function, *arguments = json.loads(line)
    try:
        answer = globals()[function](*arguments)
    except InferenceServerException as error:
        answer = {"status": error.status(), "error": error.message()}
    print(json.dumps(answer), flush=True)
