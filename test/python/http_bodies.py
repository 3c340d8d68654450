"""Writes request bodies and reads response bodies with Triton's own HTTP client.

Usage: http_bodies.py write|read, with a JSON list of cases on standard input. Bytes travel as hex.
"""

import json
import sys

import numpy as np
from tritonclient.http import InferenceServerClient, InferInput, InferRequestedOutput
from tritonclient.utils import deserialize_bytes_tensor, triton_to_np_dtype


def to_input(tensor):
    data, datatype = bytes.fromhex(tensor["hex"]), tensor["datatype"]
    if datatype == "BYTES":
        array = deserialize_bytes_tensor(data)
    else:
        array = np.frombuffer(data, triton_to_np_dtype(datatype))
    result = InferInput(tensor["name"], tensor["shape"], datatype)
    result.set_data_from_numpy(array.reshape(tensor["shape"]), binary_data=tensor["binary"])
    return result


def write(case):
    body, header_length = InferenceServerClient.generate_request_body(
        [to_input(tensor) for tensor in case["inputs"]],
        [InferRequestedOutput(o["name"], o["binary"], o["classification"]) for o in case["outputs"]],
        request_id=case["id"],
    )
    return {"hex": body.hex(), "headerLength": header_length or len(body)}


def to_bytes(array):
    if array.dtype != object:
        return array.tobytes()
    elements = [item.encode() if isinstance(item, str) else item for item in array.flat]
    return b"".join(len(element).to_bytes(4, "little") + element for element in elements)


def read(case):
    body = bytes.fromhex(case["hex"])
    result = InferenceServerClient.parse_response_body(body, header_length=case["headerLength"])
    outputs = []
    for output in result.get_response()["outputs"]:
        array = result.as_numpy(output["name"])
        outputs.append(
            {
                "name": output["name"],
                "datatype": output["datatype"],
                "shape": array.shape,
                "hex": to_bytes(array).hex(),
                "binary": "data" not in output,
            }
        )
    return outputs


if __name__ == "__main__":
    command = {"write": write, "read": read}[sys.argv[1]]
    json.dump([command(case) for case in json.load(sys.stdin.buffer)], sys.stdout)
