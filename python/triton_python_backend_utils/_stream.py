from __future__ import annotations

from typing import Protocol

from ._errors import TritonModelException
from ._response import InferenceResponse

# An endless stream must not fill the memory for the sake of a replay that may never come.
REPLAY_BYTES = 64 << 20
_RESPONSE_OVERHEAD = 1 << 10


class ResponseSource(Protocol):
    def take(self) -> InferenceResponse | None:
        """Waits for the next response. Gives None once the last has been taken."""

    async def wait(self) -> None:
        """Returns once `take` would not wait."""

    def cancel(self) -> None: ...


class ResponseIterator:
    """
    The responses of `exec(decoupled=True)`. The last may hold no tensors. In async code, `async for` waits
    without blocking the event loop. Once it has ended it can be read again, if it held less than 64 MiB.
    """

    __slots__ = ("_kept", "_kept_bytes", "_replayed", "_source")

    def __init__(self, source: ResponseSource) -> None:
        self._source = source
        self._kept: list[InferenceResponse] = []
        self._kept_bytes = 0
        # None until the source has ended.
        self._replayed: int | None = None

    def cancel(self) -> None:
        """Asks the called model to stop. The iterator still runs to its end."""
        self._source.cancel()

    def __iter__(self) -> ResponseIterator:
        if self._replayed is not None:
            if self._kept_bytes > REPLAY_BYTES:
                raise TritonModelException(
                    f"these responses cannot be read again: they held more than {REPLAY_BYTES >> 20} MiB, "
                    "so put them in a list the first time"
                )
            self._replayed = 0
        return self

    def __next__(self) -> InferenceResponse:
        if self._replayed is None:
            response = self._source.take()
            if response is not None:
                self._keep(response)
                return response
            self._replayed = len(self._kept)
        if self._replayed == len(self._kept):
            raise StopIteration
        self._replayed += 1
        return self._kept[self._replayed - 1]

    def __aiter__(self) -> ResponseIterator:
        return self.__iter__()

    async def __anext__(self) -> InferenceResponse:
        await self._source.wait()
        response = next(self, None)
        if response is None:
            raise StopAsyncIteration
        return response

    def _keep(self, response: InferenceResponse) -> None:
        self._kept_bytes += _RESPONSE_OVERHEAD + sum(tensor._data.nbytes for tensor in response._outputs)
        if self._kept_bytes <= REPLAY_BYTES:
            self._kept.append(response)
        else:
            self._kept.clear()
