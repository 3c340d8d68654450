"""Request bodies as they go over the wire, and their place on disk.

A folder holds the bodies of one model in one encoding. Its `index.txt` has a line for each body: the file's
name, and how many of its first bytes are JSON.
"""

import json
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tritonclient.grpc import service_pb2
from tritonclient.utils import np_to_triton_dtype

from benchmarks.python.models import Tensors

# A flag for compression, then the length of the message.
GRPC_PREFIX = struct.Struct(">BI")


@dataclass(frozen=True)
class Body:
    data: bytes
    json_length: int


def encode(encoding: str, model: str, inputs: Tensors) -> Body:
    described: list[dict[str, Any]] = [
        {"name": name, "datatype": np_to_triton_dtype(array.dtype), "shape": array.shape}
        for name, array in inputs.items()
    ]
    raw = [array.tobytes() for array in inputs.values()]

    if encoding == "grpc":
        request = service_pb2.ModelInferRequest(model_name=model, inputs=described, raw_input_contents=raw)
        return Body(GRPC_PREFIX.pack(0, request.ByteSize()) + request.SerializeToString(), 0)

    if encoding == "binary":
        for tensor, data in zip(described, raw):
            tensor["parameters"] = {"binary_data_size": len(data)}
        header = compact_json({"inputs": described, "parameters": {"binary_data_output": True}})
        return Body(b"".join([header, *raw]), len(header))

    for tensor, array in zip(described, inputs.values()):
        tensor["data"] = array.ravel().tolist()
    text = compact_json({"inputs": described})
    return Body(text, len(text))


def compact_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def write_bodies(folder: Path, bodies: list[Body]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "index.txt").open("w") as index:
        for number, body in enumerate(bodies):
            (folder / f"{number}.body").write_bytes(body.data)
            print(f"{number}.body", body.json_length, file=index)


def read_bodies(folder: Path) -> list[Body]:
    lines = [line.split() for line in (folder / "index.txt").read_text().splitlines()]
    return [Body((folder / name).read_bytes(), int(json_length)) for name, json_length in lines]
