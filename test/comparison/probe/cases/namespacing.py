"""Both repositories have a model `part`, and each has an ensemble that uses it."""

from ..registry import case
from ..repository import ensemble, link, python_model
from ..traffic import Sent

ENSEMBLES = {
    "models": ensemble("first", [link(python_model("part", factor=2))]),
    "more": ensemble("second", [link(python_model("part", factor=3))]),
}


def prepare(server):
    for repository, model in ENSEMBLES.items():
        model.install(server, repository)
    for model in ENSEMBLES.values():
        if not model.is_ready(server):
            server.client("grpc").stock.load_model(model.name)


@case()
def each_ensemble_has_its_own_part(server):
    prepare(server)
    return [Sent(server, model.name, [1]).answer() for model in ENSEMBLES.values()]


@case()
def ambiguous_name(server):
    prepare(server)
    return Sent(server, "part", [1]).answer("ambigu")


@case()
def unknown_name(server):
    return Sent(server, "absent", [1]).answer("'absent'")


@case()
def part_in_the_other_repository(server):
    part = python_model("lone_part", factor=5)
    part.install(server, "more")
    model = ensemble("borrower", [link(part)], parts=()).serve(server)
    return [Sent(server, name, [1]).answer() for name in (model, part.name)]


@case()
def index(server):
    prepare(server)
    return ENSEMBLES["models"].parts[0].states(server)


@case()
def metric_labels(server):
    prepare(server)
    series = server.samples("nv_inference_count", model="part")
    return sorted(name.replace(server.folder, "") for name in series)
