"""Tensors, responses and errors, to and from their forms in a frame."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any

import numpy as np
from triton_python_backend_utils import InferenceResponse, Tensor, TritonError, TritonModelException
from triton_python_backend_utils._datatypes import STORAGE_DTYPE, deserialize_bytes_tensor
from triton_python_backend_utils._tensor import assemble_tensor

from .frames import Payload

STREAM_WINDOW = 1 << 20
RESPONSE_COST = 16 << 10

# A frame holds 2 GiB. Answers are written once they pass FLUSH_BYTES, so one more always fits, and a header.
FLUSH_BYTES = 16 << 20
MAX_TENSOR_BYTES = 2**31 - 2 * FLUSH_BYTES

_WIRE_CODES = {
    TritonError.UNKNOWN: "unknown",
    TritonError.INTERNAL: "internal",
    TritonError.NOT_FOUND: "not_found",
    TritonError.INVALID_ARG: "invalid_argument",
    TritonError.UNAVAILABLE: "unavailable",
    TritonError.UNSUPPORTED: "unsupported",
    TritonError.ALREADY_EXISTS: "already_exists",
    TritonError.CANCELLED: "cancelled",
}
_ERROR_CODES = {name: code for code, name in _WIRE_CODES.items()}


def read_tensors(listed: list[Any], payload: Any) -> list[Tensor]:
    tensors = []
    for name, datatype, shape, offset, length in listed:
        if datatype == "BYTES":
            encoded = bytes(payload[offset : offset + length])
            array = deserialize_bytes_tensor(encoded).reshape(shape)
            tensors.append(assemble_tensor(name, datatype, array, np.frombuffer(encoded, np.uint8)))
        else:
            array = np.ndarray(shape, STORAGE_DTYPE[datatype], payload, offset)
            tensors.append(assemble_tensor(name, datatype, array, array))
    return tensors


def write_tensors(
    tensors: Sequence[Tensor], payload: Payload, wanted: Container[str] | None = None
) -> list[Any]:
    """Raises if they are too large, and then leaves the payload as it was."""
    listed = []
    part_count, start = len(payload.parts), payload.size
    for tensor in tensors:
        if wanted is None or tensor._name in wanted:
            data = tensor._data
            length = data.nbytes
            listed.append(
                (tensor._name, tensor._datatype, tensor._array.shape, payload.add(data, length), length)
            )
    size = payload.size - start
    if size > MAX_TENSOR_BYTES:
        del payload.parts[part_count:]
        payload.size = start
        raise TritonModelException(
            f"{size} bytes of tensors cannot leave a Python model at once: the limit is {MAX_TENSOR_BYTES}"
        )
    return listed


def write_answer(
    key: int, response: InferenceResponse | None, final: bool, wanted: Container[str], payload: Payload
) -> tuple[Any, ...]:
    if response is None:
        return key, final, None, "", None
    error = response._error
    if error is not None:
        return key, final, None, response._parameters, (_WIRE_CODES[error._code], error._message)
    return key, final, write_tensors(response._outputs, payload, wanted), response._parameters, None


def read_response(wire: list[Any], payload: Any) -> InferenceResponse:
    _, outputs, parameters, error = wire
    response = object.__new__(InferenceResponse)
    response._outputs = read_tensors(outputs, payload) if outputs else []
    response._parameters = parameters
    response._error = error and TritonError(error[1], _ERROR_CODES.get(error[0], TritonError.INTERNAL))
    return response


def stream_cost(listed: list[Any] | None) -> int:
    return RESPONSE_COST + sum(length for *_, length in listed or ())
