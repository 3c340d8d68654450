from __future__ import annotations

from collections.abc import Iterable

from ._errors import TritonError, TritonModelException, type_name
from ._parameters import Parameters, encode_parameters
from ._tensor import Tensor


class InferenceResponse:
    """One answer to a request. If it has an error, the caller gets that and no tensors."""

    __slots__ = ("_error", "_outputs", "_parameters")

    def __init__(
        self,
        output_tensors: Iterable[Tensor] = (),
        error: TritonError | None = None,
        parameters: Parameters | None = None,
    ) -> None:
        self._outputs = list(output_tensors)
        for tensor in self._outputs:
            if not isinstance(tensor, Tensor):
                raise TritonModelException(f"a response's outputs must be Tensors, got {type_name(tensor)}")
        if error is not None and not isinstance(error, TritonError):
            raise TypeError(f"a response's error must be a TritonError, got {type_name(error)}")
        self._error = error
        self._parameters = "" if parameters is None else encode_parameters(parameters)

    def output_tensors(self) -> list[Tensor]:
        return list(self._outputs)

    def has_error(self) -> bool:
        return self._error is not None

    def error(self) -> TritonError | None:
        return self._error

    def parameters(self) -> str:
        """The parameters, as the text of a JSON object."""
        return self._parameters or "{}"

    def __repr__(self) -> str:
        return f"<InferenceResponse {self._error or self._outputs!r}>"


def get_output_tensor_by_name(inference_response: InferenceResponse, name: str) -> Tensor | None:
    for tensor in inference_response._outputs:
        if tensor._name == name:
            return tensor
    return None
