"""Loads serialized FileDescriptorProtos, and describes them beside the ones that real clients use."""

import base64
import json
import sys

from google.protobuf import descriptor_pb2, descriptor_pool
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection_pb2
from tritonclient.grpc import model_config_pb2, service_pb2


def enum_facts(enum):
    yield f"enum {enum.full_name}"
    for value in enum.values:
        yield f"value {enum.full_name}.{value.name} = {value.number}"


def message_facts(message):
    yield f"message {message.full_name} map_entry={message.GetOptions().map_entry}"
    for field in message.fields:
        target = field.message_type or field.enum_type
        oneof = field.containing_oneof
        yield (
            f"field {field.full_name} = {field.number} json={field.json_name} type={field.type} "
            f"{target and target.full_name} repeated={field.is_repeated} packed={field.is_packed} "
            f"presence={field.has_presence} oneof={oneof and oneof.name}"
        )
    for enum in message.enum_types:
        yield from enum_facts(enum)
    for nested in message.nested_types:
        yield from message_facts(nested)


def file_facts(file):
    for enum in file.enum_types_by_name.values():
        yield from enum_facts(enum)
    for message in file.message_types_by_name.values():
        yield from message_facts(message)
    for service in file.services_by_name.values():
        yield f"service {service.full_name}"
        for method in service.methods:
            yield (
                f"method {method.full_name} {method.input_type.full_name} {method.client_streaming} "
                f"{method.output_type.full_name} {method.server_streaming}"
            )


def main():
    pool = descriptor_pool.DescriptorPool()
    ours = {}
    for encoded in json.load(sys.stdin):
        proto = descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(encoded))
        pool.Add(proto)
        ours[proto.name] = sorted(file_facts(pool.FindFileByName(proto.name)))
    reflection = list(file_facts(reflection_pb2.DESCRIPTOR))
    theirs = {
        "model_config.proto": file_facts(model_config_pb2.DESCRIPTOR),
        "grpc_service.proto": file_facts(service_pb2.DESCRIPTOR),
        "health.proto": file_facts(health_pb2.DESCRIPTOR),
        # The Python package ships only v1alpha, from which v1 differs in nothing but its name.
        "reflection.proto": [fact.replace("v1alpha", "v1") for fact in reflection],
        "reflection_v1alpha.proto": reflection,
    }
    json.dump({"ours": ours, "theirs": {name: sorted(facts) for name, facts in theirs.items()}}, sys.stdout)


main()
