"""DLPack capsules, read and written with ctypes because NumPy refuses BF16 and, before 1.25, BOOL."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any

import numpy as np

from ._datatypes import STORAGE_DTYPE
from ._errors import TritonModelException, type_name

if TYPE_CHECKING:
    from numpy.typing import NDArray

HOST_DEVICE = (1, 0)
# Ordinary memory, and memory that is pinned for CUDA or for ROCm.
_HOST_DEVICE_TYPES = (1, 3, 11)

_TYPE_CODES = {"INT": 0, "UINT": 1, "FP": 2, "BF": 4, "BOOL": 6}
_DLPACK_TYPE = {
    datatype: (_TYPE_CODES[datatype.rstrip("0123456789")], 8 * dtype.itemsize)
    for datatype, dtype in STORAGE_DTYPE.items()
}
_DATATYPE = {dlpack_type: datatype for datatype, dlpack_type in _DLPACK_TYPE.items()}


class _Description(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_Deleter = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)


class _Managed(ctypes.Structure):
    _fields_ = (("tensor", _Description), ("context", ctypes.c_void_p), ("deleter", _Deleter))
    # This older layout has no flags.
    flags = 0


class _ManagedVersioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", _Deleter),
        ("flags", ctypes.c_uint64),
        ("tensor", _Description),
    )


_READ_ONLY_FLAG = 1

# A capsule keeps only a pointer to its name, so the new names have to live as long as this module.
_CAPSULE_KINDS: list[tuple[bytes, bytes, type[_Managed | _ManagedVersioned]]] = [
    (b"dltensor", b"used_dltensor", _Managed),
    (b"dltensor_versioned", b"used_dltensor_versioned", _ManagedVersioned),
]


def _capsule_function(name: str, result: Any) -> Any:
    # A prototype of our own, since those on ctypes.pythonapi are shared with every other library.
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, ctypes.c_char_p)((name, ctypes.pythonapi))


_has_name = _capsule_function("PyCapsule_IsValid", ctypes.c_int)
_pointer_of = _capsule_function("PyCapsule_GetPointer", ctypes.c_void_p)
_rename = _capsule_function("PyCapsule_SetName", ctypes.c_int)


class _BorrowedMemory:
    """The base of an array over a producer's memory. It hands the memory back when the last view goes."""

    def __init__(self, managed: _Managed | _ManagedVersioned, shape: list[int], dtype: np.dtype[Any]) -> None:
        self._deleter = managed.deleter
        self._address = ctypes.addressof(managed)
        start = managed.tensor.data + managed.tensor.byte_offset
        self.__array_interface__ = {
            "version": 3,
            "shape": tuple(shape),
            "typestr": dtype.str,
            "data": (start, bool(managed.flags & _READ_ONLY_FLAG)),
        }

    def __del__(self) -> None:
        if self._deleter:
            self._deleter(self._address)


def produce(datatype: str, array: NDArray[Any]) -> Any:
    """NumPy makes the capsule, and so owns its memory. Only the datatype in it is rewritten."""
    if not hasattr(array, "__dlpack__"):
        raise TritonModelException(f"DLPack needs NumPy 1.22 or later, and this is {np.__version__}")
    # A capsule of this layout cannot say that it is read-only.
    writable = array if array.flags.writeable else array.copy()
    capsule = writable.view(f"u{array.itemsize}").__dlpack__()
    _Managed.from_address(_pointer_of(capsule, b"dltensor")).tensor.code = _DLPACK_TYPE[datatype][0]
    return capsule


def consume(source: Any) -> tuple[str, NDArray[Any]]:
    """The datatype of a capsule or of a protocol object, and an array over its memory."""
    capsule = _capsule_of(source)
    for name, used_name, layout in _CAPSULE_KINDS:
        if not _has_name(capsule, name):
            continue
        managed = layout.from_address(_pointer_of(capsule, name))
        datatype, shape = _read_description(managed.tensor)
        if 0 in shape:
            return datatype, np.empty(shape, STORAGE_DTYPE[datatype])
        _rename(capsule, used_name)
        return datatype, np.asarray(_BorrowedMemory(managed, shape, STORAGE_DTYPE[datatype]))
    raise TritonModelException(
        "from_dlpack needs an object with __dlpack__, or a DLPack capsule that has not been used yet; "
        f"got {type_name(source)}"
    )


def _capsule_of(source: Any) -> Any:
    if isinstance(source, np.ndarray) and not source.flags.writeable:
        return source.copy(order="K").__dlpack__()
    return source.__dlpack__() if hasattr(source, "__dlpack__") else source


def _read_description(tensor: _Description) -> tuple[str, list[int]]:
    if tensor.device_type not in _HOST_DEVICE_TYPES:
        raise TritonModelException(
            "the DLPack tensor is in device memory, and Neso passes tensors in host memory; "
            "copy it first, as with tensor.cpu()"
        )
    datatype = _DATATYPE.get((tensor.code, tensor.bits))
    if datatype is None or tensor.lanes != 1:
        raise TritonModelException(
            f"the DLPack datatype is not supported: code {tensor.code}, {tensor.lanes} x {tensor.bits} bits"
        )
    shape = [tensor.shape[axis] for axis in range(tensor.ndim)]
    if tensor.strides and 0 not in shape:
        expected = 1
        for axis in reversed(range(tensor.ndim)):
            if shape[axis] != 1 and tensor.strides[axis] != expected:
                raise TritonModelException(
                    "DLPack tensor is not contiguous; put it in C order first, as with tensor.contiguous()"
                )
            expected *= shape[axis]
    return datatype, shape
