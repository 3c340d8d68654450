"""The server under observation, and plain HTTP for what the stock client cannot send."""

import http.client
import json
import re
import time
from dataclasses import dataclass, field

from .clients import GrpcClient, HttpClient, JsonClient, StreamClient
from .records import failure

CLIENTS = {"http": HttpClient, "json": JsonClient, "grpc": GrpcClient, "stream": StreamClient}

WAIT_LIMIT_SECONDS = 30


def wait_until(holds):
    deadline = time.monotonic() + WAIT_LIMIT_SECONDS
    while not (result := holds()):
        if time.monotonic() > deadline:
            raise TimeoutError("what the case waits for did not happen")
        time.sleep(0.01)
    return result


@dataclass
class Reply:
    status: int
    content_type: str
    body: bytes

    def record(self, fragment=""):
        content = json.loads(self.body) if self.body else None
        if isinstance(content, dict) and "error" in content:
            return failure(self.status, content["error"], fragment)
        return {"status": self.status, "body": content}


@dataclass
class Server:
    name: str
    http: str
    grpc: str
    metrics: str
    #: Holds the repositories `models` and `more`, and the `journal` that models write.
    folder: str = None
    #: A second process of the same server, which has no models and does not load any on request.
    fixed: dict = None
    clients: dict = field(default_factory=dict)

    def client(self, way):
        if way not in self.clients:
            self.clients[way] = CLIENTS[way](self)
        return self.clients[way]

    def open(self, path, body=None, headers=None, address=None):
        """Sends a request, which is a POST if it has a body, and leaves the reply to be read."""
        connection = http.client.HTTPConnection(address or self.http)
        content = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, content, headers or {})
        return connection

    def fetch(self, *arguments, **options):
        connection = self.open(*arguments, **options)
        try:
            response = connection.getresponse()
            return Reply(response.status, response.getheader("Content-Type"), response.read())
        finally:
            connection.close()

    def is_live(self):
        try:
            return self.fetch("/v2/health/live").status == 200
        except OSError:
            return False

    def metric_lines(self):
        return self.fetch("/metrics", address=self.metrics).body.decode().splitlines()

    def samples(self, prefix, **labels):
        """The value of each series that has those labels, by its name and its other labels, in order."""
        wanted = {f'{name}="{value}"' for name, value in labels.items()}
        found = {}
        for line in self.metric_lines():
            carried = set(re.findall(r'\w+="(?:[^"\\]|\\.)*"', line))
            if line.startswith(prefix) and wanted <= carried:
                series = " ".join([re.match(r"\w+", line)[0], *sorted(carried - wanted)])
                found[series] = float(line.rpartition(" ")[2])
        return found
