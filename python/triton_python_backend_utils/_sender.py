from __future__ import annotations

from ._errors import TritonModelException, type_name
from ._response import InferenceResponse

TRITONSERVER_RESPONSE_COMPLETE_FINAL = 1


class InferenceResponseSender:
    """Answers one request, from any thread, during `execute` or after it."""

    __slots__ = ("__weakref__", "_cancelled", "_closed", "_decoupled", "_rescheduled", "_responded")

    _decoupled: bool
    _cancelled: bool
    _rescheduled: bool
    _responded: bool
    _closed: bool

    def send(self, response: InferenceResponse | None = None, flags: int = 0) -> None:
        """Blocks while the client is far behind in reading, until it catches up or cancels."""
        if response is not None and not isinstance(response, InferenceResponse):
            raise TypeError(f"send takes an InferenceResponse or None, got {type_name(response)}")
        if flags not in (0, TRITONSERVER_RESPONSE_COMPLETE_FINAL):
            raise TritonModelException(
                f"Unable to send response. The flags must be 0 or TRITONSERVER_RESPONSE_COMPLETE_FINAL, "
                f"got {flags!r}."
            )
        if self._closed:
            raise closed_error()
        if response is None and not flags:
            raise TritonModelException(
                "Unable to send response. It needs a response, the final flag or both."
            )
        if self._decoupled:
            self._deliver(response, bool(flags))
        elif response is not None:
            if self._responded:
                raise TritonModelException("Non-decoupled model cannot send more than one response.")
            self._deliver(response, True)
            self._responded = True
        elif not self._responded:
            raise TritonModelException(
                "Non-decoupled model cannot send complete final before sending a response."
            )
        if flags:
            self._closed = True

    def is_cancelled(self) -> bool:
        return self._cancelled

    def _deliver(self, response: InferenceResponse | None, final: bool) -> None:
        raise NotImplementedError

    def _reschedule(self, wanted: bool) -> None:
        self._rescheduled = wanted


def closed_error() -> TritonModelException:
    return TritonModelException(
        "Unable to send response. Response sender has been closed: its request has ended or was rescheduled."
    )
