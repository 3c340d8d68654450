"""Poll mode. Each case waits for a change to show, and then reports what came with it."""

from ..records import attempt
from ..registry import case
from ..repository import python_model
from ..server import wait_until
from ..traffic import Journal
from .lifecycle import answer, pipeline, settled


def appear(server, model):
    model.install(server)
    wait_until(lambda: model.is_ready(server))


@case()
def life_of_a_model(server):
    model = python_model("polled")
    appear(server, model)
    seen = {"added": [answer(server, model), settled(server, model)]}

    model.add_version(server, 2)
    wait_until(lambda: answer(server, model, 1) != [2])
    seen["new_version"] = [answer(server, model, 1), answer(server, model, 2), settled(server, model)]

    python_model(model.name, factor=3).rewrite_config(server)
    seen["new_config"] = wait_until(lambda: (found := answer(server, model)) != [2] and found)

    model.remove(server)
    wait_until(lambda: not model.is_ready(server))
    return {**seen, "removed": [answer(server, model), model.states(server)]}


@case()
def broken_update_and_its_fix(server):
    model = python_model("mended")
    appear(server, model)
    python_model(model.name, factor="many").rewrite_config(server)
    # A model that was added later shows that the server has looked.
    for name in ("witness_1", "witness_2"):
        appear(server, python_model(name))
    meanwhile = answer(server, model)
    python_model(model.name, factor=3).rewrite_config(server)
    return [meanwhile, wait_until(lambda: (found := answer(server, model)) != meanwhile and found)]


@case()
def ensemble_follows_its_part(server):
    part, whole = pipeline("follower")
    appear(server, whole)
    journal = Journal(server)
    part.remove(server)
    wait_until(lambda: not whole.is_ready(server) and journal.entries("finalize", part.name))
    meanwhile = answer(server, whole)
    appear(server, whole)
    return [meanwhile, answer(server, whole)]


@case(["http"])
def load_and_unload_are_refused(client):
    fragment = "explicit model load / unload is not allowed if polling is enabled"
    return [
        attempt(fragment, call, "polled") for call in (client.stock.load_model, client.stock.unload_model)
    ]
