"""The executions of an async `execute`, on one event loop in the main thread."""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from .frames import Frame, FrameReader
from .open_requests import Sender
from .pacing import make_tasks_pausable, pause_this_task

if TYPE_CHECKING:
    from .executor import Executor

# Beyond this, a decoupled model's executions keep their slots, and requests wait in the server's queue.
MAX_OVERLAPPING = 1024
_BUSY_AFTER_SECONDS = 0.25


class _Execution:
    __slots__ = ("holds_slot", "number", "senders", "task")

    task: asyncio.Task[None]

    def __init__(self, number: int, senders: list[Sender]) -> None:
        self.number = number
        self.senders = senders
        self.holds_slot = True


# Only a number, since tasks that outlive their execution must not keep its requests alive.
_current: ContextVar[int | None] = ContextVar("neso_execution", default=None)


class AsyncExecutions:
    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._open: dict[int, _Execution] = {}
        self._overlapping = 0
        self._over_the_bound: deque[_Execution] = deque()
        # It exists before `initialize`, where a model may make tasks and locks for it.
        self._loop = self._new_loop()
        asyncio.set_event_loop(self._loop)

    def _new_loop(self) -> asyncio.AbstractEventLoop:
        loop = asyncio.new_event_loop()
        if self._executor.decoupled:
            make_tasks_pausable(loop)
            self._executor.requests.pause_this_task = pause_this_task
        return loop

    def serve(self, reader: FrameReader, handle: Callable[[Frame], None]) -> None:
        """Hands frames over from inside the loop. Stops before `finalize`, which may run the loop itself."""
        # `initialize` may have closed the loop, or given it to a thread of its own.
        if self._loop.is_closed() or self._loop.is_running():
            self._loop = self._new_loop()
        loop = self._loop
        asyncio.set_event_loop(loop)
        serving = True

        def read() -> None:
            nonlocal serving
            while serving:
                frame = reader.read()
                if frame[0][0] == "finalize":
                    reader.put_back([frame])
                    serving = False
                    loop.stop()
                else:
                    handle(frame)
                if not reader.has_read_ahead():
                    return

        if reader.has_read_ahead():
            read()
        loop.add_reader(reader.socket, read)
        while serving:
            # sys.exit() in a task stops the loop, as well as failing whatever awaits that task.
            with suppress(SystemExit):
                loop.run_forever()
        loop.remove_reader(reader.socket)

    def start(self, number: int, senders: list[Sender], coroutine: Coroutine[Any, Any, object]) -> None:
        execution = self._open[number] = _Execution(number, senders)
        execution.task = self._loop.create_task(self._run(execution, coroutine))
        if self._executor.decoupled:
            # After the task's first step, in which it can still reschedule its requests.
            self._loop.call_soon(self._overlap, execution)

    async def _run(self, execution: _Execution, coroutine: Coroutine[Any, Any, object]) -> None:
        executor = self._executor
        _current.set(execution.number)
        try:
            responses = executor.responses_for_result(await coroutine, execution.senders)
        except GeneratorExit:
            raise
        except BaseException as error:
            responses = executor.responses_for_exception(error)
        del self._open[execution.number]
        held, execution.holds_slot = execution.holds_slot, False
        senders, execution.senders = execution.senders, []
        executor.requests.conclude(senders, responses, execution.number if held else None)
        if not held:
            self._overlapping -= 1
            if self._over_the_bound:
                self._overlap(self._over_the_bound.popleft())
        elif execution in self._over_the_bound:
            self._over_the_bound.remove(execution)

    def _overlap(self, execution: _Execution) -> None:
        if not execution.holds_slot or execution in self._over_the_bound:
            return
        if self._overlapping >= MAX_OVERLAPPING:
            self._over_the_bound.append(execution)
            return
        self._overlapping += 1
        execution.holds_slot = False
        self._executor.requests.free_slot(execution.senders, execution.number)

    def holds(self, blocking: bool) -> list[int]:
        executor = self._executor
        on_loop = executor.on_main_thread()
        if blocking and on_loop:
            return list(self._open)
        number = _current.get()
        if number is None:
            # A thread that was given no context can only be working for the one execution that there is.
            return list(self._open) if not (on_loop or executor.decoupled or executor.concurrency > 1) else []
        execution = self._open.get(number)
        if execution is None:
            return []
        if executor.decoupled and on_loop:
            # Otherwise a call that comes back to this model would look like a cycle.
            self._overlap(execution)
        return [number]

    def run_hook(self, coroutine: Coroutine[Any, Any, object]) -> object:
        """On the model's loop, where its connections and locks belong, unless that is busy."""
        if self._executor.on_main_thread():
            return self._loop.run_until_complete(coroutine)
        turned = threading.Event()
        self._loop.call_soon_threadsafe(turned.set)
        if not turned.wait(_BUSY_AFTER_SECONDS):
            return asyncio.run(coroutine)
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()
