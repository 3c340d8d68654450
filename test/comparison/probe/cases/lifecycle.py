"""Loading and unloading in explicit mode, on a server whose config name is `small`."""

from ..registry import PROTOCOLS, case
from ..repository import ensemble, link, python_model
from ..server import wait_until
from ..traffic import Journal, Sent, enqueue

UNKNOWN = "Request for unknown model"


def answer(server, model, version=None):
    path = model.name if version is None else f"{model.name}/versions/{version}"
    return Sent(server, path, [1]).answer(UNKNOWN)


def settled(server, *models):
    """Their entries in the index, once none is on its way in or out."""

    def states():
        found = {model.name: model.states(server) for model in models}
        moving = any(entry.get("state", "").endswith("ING") for each in found.values() for entry in each)
        return None if moving else found

    return wait_until(states)


def ready(server, *models):
    return [name for name, entries in settled(server, *models).items() if entries[0].get("state") == "READY"]


def unload(server, model, way="grpc", **options):
    server.client(way).stock.unload_model(model.name, **options)


def update(server, model):
    """Loads it with a new config, and gives the versions that were started."""
    journal = Journal(server)
    model.rewrite_config(server)
    model.load(server)
    return sorted(entry["version"] for entry in journal.entries("initialize"))


def pipeline(name):
    part = python_model(f"{name}_part")
    return part, ensemble(name, [link(part)])


@case()
def ensemble_follows_its_part(server):
    part, whole = pipeline("follower")
    whole.load(server)
    seen = {"loaded": ready(server, part, whole)}
    unload(server, part)
    seen["part_unloaded"] = [ready(server, part, whole), answer(server, whole)]
    part.load(server)
    seen["part_loaded"] = [ready(server, part, whole), answer(server, whole)]
    update(server, python_model(part.name, factor=3))
    seen["part_updated"] = answer(server, whole)
    unload(server, whole)
    return {**seen, "ensemble_unloaded": settled(server, part, whole)}


@case(PROTOCOLS)
def unload_dependents(client):
    server, prefix = client.server, type(client).__name__
    own, shared, named = (python_model(f"{prefix}_{name}") for name in ("own", "shared", "named"))
    inner = ensemble(f"{prefix}_inner", [link(own)])
    outer = ensemble(f"{prefix}_outer", [link(inner, "X", "a"), link(shared, "a", "b"), link(named, "b")])
    other = ensemble(f"{prefix}_other", [link(shared)])
    for model in (named, outer, other):
        model.load(server)
    seen = []
    for model in (outer, other):
        client.stock.unload_model(model.name, unload_dependents=True)
        seen.append(ready(server, own, shared, named, inner, outer, other))
    return seen


@case()
def ensemble_loads_once_its_part_is_there(server):
    part, whole = pipeline("early")
    whole.parts = ()
    refused = whole.try_to_load(server) != "loaded"
    part.install(server)
    return [refused, whole.try_to_load(server), answer(server, whole)]


@case(each={"nothing": None, "source": "model.py", "bytecode": "__pycache__/model.pyc"})
def restarts_after_touching(server, file):
    model = python_model(f"touched_{(file or 'nothing').rpartition('.')[2]}")
    model.install(server)
    cache = model.folder(server) / "1" / "__pycache__"
    if file and cache.name in file:
        cache.unlink()
        cache.mkdir()
    model.load(server)
    journal = Journal(server)
    if file:
        (cache.parent / file).touch()
    model.load(server)
    return len(journal.entries("initialize"))


@case()
def instance_count(server):
    def with_instances(count):
        return python_model("scaled", f"instance_group {{ kind: KIND_CPU count: {count} }}")

    def configured():
        return server.fetch("/v2/models/scaled/config").record()["body"]["instance_group"][0]["count"]

    model, journal = with_instances(1), Journal(server)
    model.load(server)
    with journal.busy(model.name, [1]):
        seen = {"raised": [update(server, with_instances(2)), configured(), answer(server, model)]}
    seen["lowered"] = [update(server, with_instances(1)), configured(), answer(server, model)]
    seen["stopped"] = len(wait_until(lambda: journal.entries("finalize", model.name)))
    return seen


@case()
def version_policies(server):
    def with_policy(policy):
        return python_model("versioned", policy and f"version_policy {{ {policy} }}", versions=(1, 2, 10))

    model = with_policy("")
    model.load(server)
    seen = {"default": settled(server, model)}
    for policy in ("latest { num_versions: 2 }", "all {}", "specific { versions: [1] }"):
        seen[policy] = {
            "started": update(server, with_policy(policy)),
            "index": settled(server, model),
            "listed": sorted(server.fetch("/v2/models/versioned").record()["body"]["versions"]),
            "answers": [answer(server, model, version) for version in (None, 1, 2, 10)],
        }
    return seen


@case()
def specific_version_that_is_absent(server):
    model = python_model("choosy", "version_policy { specific { versions: [1, 5] } }")
    return [model.try_to_load(server), answer(server, model)]


@case()
def broken_update_leaves_the_old_model(server):
    model = python_model("sturdy")
    model.load(server)
    python_model(model.name, factor="many").rewrite_config(server)
    seen = [model.try_to_load(server, "ValueError"), answer(server, model), ready(server, model)]
    update(server, python_model(model.name, factor=3))
    return [*seen, answer(server, model)]


@case()
def accepted_requests_outlast_an_unload(server):
    model = python_model("draining")
    with Journal(server).busy(model.serve(server), [1]):
        queued = enqueue(server, model.name, [2])
        unload(server, model)
        meanwhile = [model.states(server), answer(server, model)]
    return [meanwhile, queued.answer(), settled(server, model)]


@case()
def accepted_requests_outlast_an_update(server):
    model = python_model("swapped")
    with Journal(server).busy(model.serve(server), [1]):
        queued = enqueue(server, model.name, [1])
        update(server, python_model(model.name, factor=3))
        meanwhile = answer(server, model)
    return [meanwhile, queued.answer()]


@case(each={"chosen": "small", "other": "large"})
def named_config(server, config_name):
    name = f"configured_{config_name}"
    model = python_model(name, files={f"configs/{config_name}.pbtxt": python_model(name, factor=7).config})
    model.load(server)
    return answer(server, model)


@case()
def name_in_two_repositories(server):
    model = python_model("twin")
    model.install(server, "more")
    return [model.try_to_load(server), model.states(server)]
