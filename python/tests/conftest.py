"""A worker process with the test in the server's place, for what a real server cannot do on cue."""

import json
import os
import socket
import struct
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

MAIN = Path(__file__).parents[1] / "neso_worker" / "__main__.py"
PRELUDE = "import asyncio, os, sys, threading\nimport numpy as np\nimport triton_python_backend_utils as pb\n"
# Only there to end a test that has failed.
PATIENCE = 60


def frame(message, payload=b""):
    header = json.dumps(message).encode()
    header += b" " * (-len(header) % 8)
    return struct.pack("<II", len(header), len(payload)) + header + payload


class WorkerProcess:
    def __init__(self, folder, source, launch):
        self.version = folder / "1"
        self.version.mkdir(parents=True)
        (self.version / "model.py").write_text(PRELUDE + textwrap.dedent(source))
        (self.work, child_work), (self.events, child_events) = socket.socketpair(), socket.socketpair()

        def place_sockets():
            copies = [socket.dup(end.fileno()) for end in (child_work, child_events)]
            for descriptor, copy in enumerate(copies, start=3):
                os.dup2(copy, descriptor)

        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, "-u", *launch, str(MAIN)]
        self.process = subprocess.Popen(command, preexec_fn=place_sockets, close_fds=False, env=environment)
        child_work.close()
        child_events.close()
        self.work.settimeout(PATIENCE)

    def send(self, *message, payload=b""):
        self.work.sendall(frame(message, payload))

    def event(self, *message):
        self.events.sendall(frame(message))

    def receive(self):
        """The next message that is not for the log. Its tensors are in `payload`."""
        while True:
            header_length, payload_length = struct.unpack("<II", self._read(8))
            message = json.loads(self._read(header_length))
            self.payload = self._read(payload_length)
            if message[0] != "log":
                return message

    def _read(self, length):
        received = bytearray()
        while len(received) < length:
            piece = self.work.recv(length - len(received))
            assert piece, "the worker closed its socket"
            received += piece
        return bytes(received)

    def load(self, decoupled=False, model_file=None, **parameters):
        """Gives the error's text, or None."""
        paths = {"modelDirectory": str(self.version.parent), "versionDirectory": str(self.version)}
        paths["modelFile"] = str(model_file or self.version / "model.py")
        self.send("import", 1, {"modelName": "m", "configToComplete": None, **paths})
        error = self.receive()[3]
        if error is None:
            config = {
                "parameters": {name: {"string_value": str(value)} for name, value in parameters.items()},
                "model_transaction_policy": {"decoupled": decoupled},
            }
            instance = {"instanceName": "m_0", "instanceKind": "CPU", "instanceDeviceId": "0"}
            self.send("initialize", 2, {"config": json.dumps(config), "modelVersion": "1", **instance})
            error = self.receive()[3]
        return error and error[1]

    def execute(self, number, *keys):
        self.send("execute", number, [[key, str(key), "", "", ["Y"], []] for key in keys])

    def exit_status(self):
        return self.process.wait(PATIENCE)


@pytest.fixture
def start_worker(tmp_path):
    workers = []

    def start(source, launch=()):
        workers.append(WorkerProcess(tmp_path / f"m{len(workers)}", source, launch))
        return workers[-1]

    yield start
    for worker in workers:
        worker.process.kill()
        worker.process.wait()
        worker.work.close()
        worker.events.close()
