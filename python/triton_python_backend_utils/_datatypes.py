"""Datatypes by their three names: the protocol's, the config's and NumPy's."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING, Any

import numpy as np

from ._errors import TritonModelException

if TYPE_CHECKING:
    from numpy.typing import NDArray

# In the order of the config's DataType enum, which counts from 1.
TRITON_STRING_TO_NUMPY: dict[str, type[Any]] = {
    "TYPE_BOOL": bool,
    "TYPE_UINT8": np.uint8,
    "TYPE_UINT16": np.uint16,
    "TYPE_UINT32": np.uint32,
    "TYPE_UINT64": np.uint64,
    "TYPE_INT8": np.int8,
    "TYPE_INT16": np.int16,
    "TYPE_INT32": np.int32,
    "TYPE_INT64": np.int64,
    "TYPE_FP16": np.float16,
    "TYPE_FP32": np.float32,
    "TYPE_FP64": np.float64,
    "TYPE_STRING": np.object_,
}

_DTYPE_OF_NUMBER: dict[int, np.dtype[Any]] = {
    number: np.dtype(scalar) for number, scalar in enumerate(TRITON_STRING_TO_NUMPY.values(), start=1)
}
_NUMBER_OF_DTYPE = {dtype: number for number, dtype in _DTYPE_OF_NUMBER.items()}

# The fixed-size datatypes that NumPy has.
DATATYPE_OF_DTYPE: dict[np.dtype[Any], str] = {
    np.dtype(scalar): name.removeprefix("TYPE_")
    for name, scalar in TRITON_STRING_TO_NUMPY.items()
    if name != "TYPE_STRING"
}

# How each fixed-size datatype is held in an array. NumPy has no BF16, so its bits are held as integers.
STORAGE_DTYPE: dict[str, np.dtype[Any]] = {name: dtype for dtype, name in DATATYPE_OF_DTYPE.items()}
STORAGE_DTYPE["BF16"] = np.dtype(np.uint16)

_LENGTH = struct.Struct("<I")


def triton_string_to_numpy(triton_type_string: str) -> type[Any]:
    """The NumPy type for a config's `data_type`, such as `TYPE_FP32`."""
    return TRITON_STRING_TO_NUMPY[triton_type_string]


def triton_to_numpy_type(data_type: int) -> type[Any] | None:
    dtype = _DTYPE_OF_NUMBER.get(data_type)
    return None if dtype is None else dtype.type


def numpy_to_triton_type(data_type: type[Any] | np.dtype[Any]) -> int | None:
    dtype = np.dtype(data_type)
    return _NUMBER_OF_DTYPE.get(np.dtype(object) if dtype.kind == "S" else dtype)


def encode_elements(array: NDArray[Any]) -> bytes:
    pieces = []
    for element in array.ravel().tolist():
        encoded = element if isinstance(element, bytes) else str(element).encode()
        pieces.append(_LENGTH.pack(len(encoded)))
        pieces.append(encoded)
    return b"".join(pieces)


def serialize_byte_tensor(input_tensor: NDArray[Any]) -> bytes:
    """Lays out a BYTES array in row-major order, each element after its 4-byte length."""
    if input_tensor.size > 0 and input_tensor.dtype.kind not in "OS":
        raise TritonModelException(
            f"serialize_byte_tensor takes an array of dtype object or bytes, not {input_tensor.dtype}"
        )
    return encode_elements(input_tensor)


def deserialize_bytes_tensor(encoded_tensor: bytes) -> NDArray[np.object_]:
    """The reverse of serialize_byte_tensor. Gives a flat array of `bytes` objects."""
    encoded = bytes(encoded_tensor)
    elements = []
    end = 0
    while end + _LENGTH.size <= len(encoded):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(encoded, end)[0]
        elements.append(encoded[start:end])
    if end != len(encoded):
        raise TritonModelException("the serialized BYTES tensor ends in the middle of an element")
    return np.array(elements, dtype=object)
