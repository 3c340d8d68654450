"""Writes inference requests and reads responses with Python's protobuf and Triton's schema.

Usage: protobuf_oracle.py write|read, with a JSON list on standard input. Messages are in protobuf's JSON
form, and their bytes travel as base64.
"""

import base64
import json
import sys

from google.protobuf import json_format
from tritonclient.grpc import service_pb2


def write(request):
    message = json_format.ParseDict(request, service_pb2.ModelInferRequest())
    return base64.b64encode(message.SerializeToString()).decode()


def read(case):
    message = getattr(service_pb2, case["type"]).FromString(base64.b64decode(case["bytes"]))
    return json_format.MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )


json.dump([{"write": write, "read": read}[sys.argv[1]](case) for case in json.load(sys.stdin)], sys.stdout)
