"""Holds back one task for a slow reader. `send()` cannot await, and blocking in it would stop every task."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Coroutine, Generator
from typing import Any

_running = threading.local()


class _Pausable(Coroutine[Any, Any, Any]):
    """A task's coroutine, which takes no further step while any of its gates is shut."""

    def __init__(self, inner: Coroutine[Any, Any, Any]) -> None:
        self._inner = inner
        self.gates: list[asyncio.Future[None]] = []

    def send(self, value: Any) -> Any:
        while self.gates:
            gate = self.gates.pop()
            if not gate.done():
                return next(gate.__await__())
        return self._step(self._inner.send, value)

    def throw(self, *error: Any) -> Any:
        return self._step(self._inner.throw, *error)

    def _step(self, resume: Callable[..., Any], *arguments: Any) -> Any:
        outer = getattr(_running, "coroutine", None)
        _running.coroutine = self
        try:
            return resume(*arguments)
        finally:
            _running.coroutine = outer

    def close(self) -> None:
        self._inner.close()

    def __await__(self) -> Generator[Any, Any, Any]:
        return self._inner.__await__()

    def __getattr__(self, name: str) -> Any:
        # asyncio and its libraries look at a coroutine's frame and name.
        return getattr(self._inner, name)


def make_tasks_pausable(loop: asyncio.AbstractEventLoop) -> None:
    def create(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
        return asyncio.Task(_Pausable(coroutine), loop=loop, **options)

    loop.set_task_factory(create)


def pause_this_task() -> Callable[[], object] | None:
    """Stops the calling task at its next await. Gives what resumes it from any thread, if there is a task."""
    coroutine: _Pausable | None = getattr(_running, "coroutine", None)
    if coroutine is None:
        return None
    loop = asyncio.get_running_loop()
    gate: asyncio.Future[None] = loop.create_future()
    coroutine.gates.append(gate)

    def open_gate() -> None:
        if not gate.done():
            gate.set_result(None)

    return lambda: loop.is_closed() or loop.call_soon_threadsafe(open_gate)
