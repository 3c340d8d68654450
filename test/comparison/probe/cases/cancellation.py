import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ..clients import text
from ..registry import by_name, case
from ..server import wait_until

MODELS = by_name("waiter", "ticker")


class Watched:
    """A request to a model that tells through files how far it has got."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.inputs = {"FOLDER": text(folder)}

    def wait_until_started(self):
        wait_until((self.folder / "started").exists)

    def give_up(self):
        (self.folder / "given_up").touch()

    def outcome(self):
        return wait_until(
            lambda: [name for name in ("cancelled", "finished") if (self.folder / name).exists()]
        )[0]


@contextmanager
def watched():
    with TemporaryDirectory() as folder:
        request = Watched(folder)
        try:
            yield request
        finally:
            request.give_up()
            request.outcome()


@case(["grpc"])
def call_cancelled(client):
    with watched() as request:
        call = client.stock.async_infer(
            **client.request("waiter", request.inputs), callback=lambda result, error: None
        )
        request.wait_until_started()
        call.cancel()
        return request.outcome()


@case(["stream"], each=MODELS)
def stream_cancelled(client, model):
    with watched() as request:
        with client.stream(cancel=True):
            client.send(model, request.inputs)
            request.wait_until_started()
        return request.outcome()


@case()
def event_stream_closed(server):
    with watched() as request:
        connection = server.open("/v2/models/ticker/generate_stream", {"FOLDER": str(request.folder)})
        with connection.getresponse() as response:
            first_line = response.readline().decode()
        connection.close()
        return [first_line.startswith("data: "), request.outcome()]


@case()
def connection_closed(server):
    with watched() as request:
        tensor = {"name": "FOLDER", "datatype": "BYTES", "shape": [1], "data": [str(request.folder)]}
        connection = server.open("/v2/models/waiter/infer", {"inputs": [tensor]})
        request.wait_until_started()
        connection.close()
        # That nothing happens can be shown only by waiting for a while.
        if server.name == "triton":
            time.sleep(1)
            request.give_up()
        return request.outcome()


@case(["grpc"])
def still_serving(client):
    with watched() as request:
        request.give_up()
        return client.infer("waiter", request.inputs)
