"""The worker's life as a process: its sockets, its threads and its end."""

from __future__ import annotations

import ctypes
import io
import os
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import NoReturn

_PR_SET_PDEATHSIG = 1
_EXIT_GRACE_SECONDS = 2


def adopt_socket(descriptor: int) -> socket.socket:
    """No child may keep it open, or the server would not see this process die."""
    adopted = socket.socket(fileno=descriptor)
    adopted.setblocking(True)
    adopted.set_inheritable(False)
    os.register_at_fork(after_in_child=adopted.close)
    return adopted


def die_with_parent() -> None:
    """Unlike watching the sockets, this also works while native code holds the interpreter's lock."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def leave_stopping_to_server() -> None:
    """A service manager signals every process at once, and the server still needs its workers to drain."""
    for number in (signal.SIGTERM, signal.SIGINT):
        # Unlike SIG_IGN, a handler does not pass to the programs that the model runs.
        before = signal.signal(number, lambda *_: None)
        # multiprocessing ends the children that it forks with SIGTERM.
        os.register_at_fork(after_in_child=partial(signal.signal, number, before))


def print_in_utf8() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def exit_now() -> NoReturn:
    os._exit(0)


def exit_soon() -> NoReturn:
    """Runs the exit handlers, but does not wait long for threads that the model left running."""
    deadline = threading.Timer(_EXIT_GRACE_SECONDS, exit_now)
    deadline.daemon = True
    deadline.start()
    sys.exit(0)


def start_thread(name: str, run: Callable[[], object]) -> None:
    """A worker that has lost one of its own threads would hang, so it ends instead, and is replaced."""

    def run_or_die() -> None:
        try:
            run()
        except BaseException:
            traceback.print_exc()
            os._exit(1)

    threading.Thread(target=run_or_die, name=f"neso-{name}", daemon=True).start()


class Chores:
    """Does work for the garbage collector, whose callbacks may interrupt anything and so may take no lock."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[Callable[[], object]] = SimpleQueue()
        start_thread("chores", self._run)

    def add(self, chore: Callable[[], object]) -> None:
        self._queue.put(chore)

    def _run(self) -> None:
        while True:
            self._queue.get()()
