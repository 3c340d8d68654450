"""Frames over a blocking socket. A socket that has closed ends the process."""

from __future__ import annotations

import json
import socket
import struct
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .process import exit_now

# A header, and the writable buffer that its tensors lie in.
Frame = tuple[list[Any], Any]

_PREFIX = struct.Struct("<II")
_ALIGNMENT = 8
_READ_AHEAD = 64 << 10
# Below this, copying the parts together costs less than handing them to the kernel one by one.
_JOIN_BELOW = 32 << 10
_MAX_PARTS_A_CALL = 512


def make_encoder() -> Callable[[object], str]:
    """`json` builds its C encoder anew for every call, which takes nearly as long as a header does."""
    plain = json.JSONEncoder(separators=(",", ":"), check_circular=False)
    try:
        pieces = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
            None, plain.default, json.encoder.encode_basestring_ascii, None, ":", ",", False, False, True
        )
    except (AttributeError, TypeError):
        # It is not documented, so another Python may lack it or take other arguments.
        return plain.encode
    return lambda message: "".join(pieces(message, 0))


_decode = json.JSONDecoder().raw_decode
_encode = make_encoder()


class Payload:
    """The buffers of a frame that is being built. They are borrowed until it has been written."""

    __slots__ = ("parts", "size")

    def __init__(self) -> None:
        self.parts: list[Any] = []
        self.size = 0

    def add(self, buffer: Any, length: int) -> int:
        """Gives the buffer's offset."""
        offset = self.size
        if length:
            self.parts.append(buffer)
            padding = -length % _ALIGNMENT
            if padding:
                self.parts.append(bytes(padding))
            self.size = offset + length + padding
        return offset


_NO_PAYLOAD = Payload()


class FrameWriter:
    """Any thread may write. Holding `lock` also keeps other threads' frames from coming between."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        # Reentrant, because a model's __del__ or signal handler may log at any moment.
        self.lock = threading.RLock()

    def write(self, message: Sequence[object], payload: Payload = _NO_PAYLOAD) -> None:
        header = _encode(message).encode()
        header += b" " * (-len(header) % _ALIGNMENT)
        parts = [_PREFIX.pack(len(header), payload.size), header, *payload.parts]
        try:
            with self.lock:
                if payload.size < _JOIN_BELOW:
                    self._socket.sendall(b"".join(parts))
                else:
                    self._write_parts([np.frombuffer(part, np.uint8).data for part in parts])
        except ConnectionError:
            exit_now()

    def _write_parts(self, parts: list[memoryview]) -> None:
        first = 0
        while first < len(parts):
            sent = self._socket.sendmsg(parts[first : first + _MAX_PARTS_A_CALL])
            while first < len(parts) and sent >= len(parts[first]):
                sent -= len(parts[first])
                first += 1
            if sent:
                parts[first] = parts[first][sent:]


class FrameReader:
    """For one thread. Each payload gets a buffer of its own, since a model may keep its inputs."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._buffer = bytearray(_READ_AHEAD)
        self._view = memoryview(self._buffer)
        self._start = self._end = 0
        self._put_back: deque[Frame] = deque()

    def has_read_ahead(self) -> bool:
        """Whether a frame has begun to arrive that polling the socket would not show."""
        return self._start < self._end or bool(self._put_back)

    def put_back(self, frames: list[Frame]) -> None:
        self._put_back.extend(frames)

    def read(self) -> Frame:
        if self._put_back:
            return self._put_back.popleft()
        while self._end - self._start < _PREFIX.size:
            self._read_ahead()
        header_length, payload_length = _PREFIX.unpack_from(self._buffer, self._start)
        header_start = self._start + _PREFIX.size
        payload_start = header_start + header_length
        end = payload_start + payload_length
        if end <= self._end:
            self._start = end
            header = self._buffer[header_start:payload_start].decode()
            return _decode(header)[0], self._buffer[payload_start:end]

        body = np.empty(header_length + payload_length, np.uint8).data
        filled = self._end - header_start
        body[:filled] = self._view[header_start : self._end]
        self._start = self._end
        while filled < len(body):
            filled += self._receive(body[filled:])
        return _decode(str(body[:header_length], "utf-8"))[0], body[header_length:]

    def _read_ahead(self) -> None:
        left = self._end - self._start
        if left:
            self._buffer[:left] = self._buffer[self._start : self._end]
        self._start, self._end = 0, left
        self._end += self._receive(self._view[left:] if left else self._view)

    def _receive(self, into: memoryview) -> int:
        try:
            return self.socket.recv_into(into) or exit_now()
        except ConnectionError:
            exit_now()
