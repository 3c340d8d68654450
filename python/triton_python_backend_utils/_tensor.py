from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from . import _dlpack
from ._datatypes import DATATYPE_OF_DTYPE, TRITON_STRING_TO_NUMPY, encode_elements
from ._errors import TritonModelException, type_name

if TYPE_CHECKING:
    from numpy.typing import NDArray

_DATATYPE_NUMBERS = {
    name.removeprefix("TYPE_"): number
    for number, name in enumerate([*TRITON_STRING_TO_NUMPY, "TYPE_BF16"], start=1)
}


class Tensor:
    """A named array in host memory. A contiguous array of numbers is shared, not copied."""

    __slots__ = ("_array", "_data", "_datatype", "_name")

    _array: NDArray[Any]
    # The bytes that travel: the array itself, unless the datatype is BYTES.
    _data: NDArray[Any]
    _datatype: str
    _name: str

    def __init__(self, name: str, numpy_array: NDArray[Any]) -> None:
        if not (name and isinstance(name, str)):
            raise _bad_name(name)
        if not isinstance(numpy_array, np.ndarray):
            raise TypeError(f"tensor '{name}' needs a NumPy array, got {type_name(numpy_array)}")
        self._name = name
        datatype = DATATYPE_OF_DTYPE.get(numpy_array.dtype)
        if datatype is not None and numpy_array.flags.c_contiguous:
            self._datatype = datatype
            self._array = self._data = numpy_array
        else:
            self._convert(numpy_array)

    def _convert(self, array: NDArray[Any]) -> None:
        if array.dtype.kind in "OS":
            self._datatype = "BYTES"
            self._array = array
            self._data = np.frombuffer(encode_elements(array), np.uint8)
            return
        native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
        if native not in DATATYPE_OF_DTYPE:
            advice = "; convert text with .astype(object)" if native.kind in "UT" else ""
            raise TritonModelException(
                f"NumPy dtype is not supported: tensor '{self._name}' has dtype {array.dtype}{advice}"
            )
        self._datatype = DATATYPE_OF_DTYPE[native]
        self._array = self._data = array.astype(native, order="C")

    def name(self) -> str:
        return self._name

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def is_cpu(self) -> bool:
        return True

    def triton_dtype(self) -> int:
        """The datatype's number in the config's enum, as triton_to_numpy_type takes it."""
        return _DATATYPE_NUMBERS["STRING" if self._datatype == "BYTES" else self._datatype]

    def as_numpy(self) -> NDArray[Any]:
        if self._datatype == "BF16":
            raise TritonModelException(
                f"tensor '{self._name}' is BF16, which NumPy does not have; read it through DLPack, "
                "as in torch.from_dlpack(tensor)"
            )
        return self._array

    @staticmethod
    def from_dlpack(name: str, source: object) -> Tensor:
        """Shares the memory of a DLPack capsule, or of any object that has `__dlpack__`."""
        if not (name and isinstance(name, str)):
            raise _bad_name(name)
        datatype, array = _dlpack.consume(source)
        return assemble_tensor(name, datatype, array, array)

    def to_dlpack(self) -> Any:
        if self._datatype == "BYTES":
            raise TritonModelException(f"tensor '{self._name}' holds strings, which DLPack cannot carry")
        return _dlpack.produce(self._datatype, self._array)

    def __dlpack__(
        self,
        stream: object = None,
        *,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device not in (None, _dlpack.HOST_DEVICE):
            raise BufferError(f"tensor '{self._name}' can only be exported to host memory")
        if copy:
            return assemble_tensor(self._name, self._datatype, self._array.copy(), self._data).to_dlpack()
        return self.to_dlpack()

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.HOST_DEVICE

    def __repr__(self) -> str:
        return f"<Tensor {self._name!r} {self._datatype} {self.shape()}>"


def assemble_tensor(name: str, datatype: str, array: NDArray[Any], data: NDArray[Any]) -> Tensor:
    """Makes a tensor from parts that are known to be right."""
    tensor = object.__new__(Tensor)
    tensor._name = name
    tensor._datatype = datatype
    tensor._array = array
    tensor._data = data
    return tensor


def _bad_name(name: object) -> Exception:
    if isinstance(name, str):
        return TritonModelException("Tensor name cannot be an empty string.")
    return TypeError(f"a tensor's name must be a string, got {type_name(name)}")
