import numpy as np

from ..records import attempt
from ..registry import ALL_WAYS, PROTOCOLS, case
from ..repository import Step, X, Y, ensemble, link, port, python_model
from ..server import wait_until
from ..traffic import Journal, Sent, counts_after, enqueue, pause
from .queues import batcher
from .sequences import END, NEEDS_START, START, sequenced

OPTIONAL_W, Z = port("input", "W", more="optional: true"), port("output", "Z")

DOUBLE = python_model(
    "double",
    ports=X + OPTIONAL_W + port("output", "Y", more='label_filename: "labels.txt"') + Z,
    files={"labels.txt": "ant\nbee\ncat\n"},
)
TRIPLE = python_model("triple", factor=3)
BATCHING = python_model("batching", "max_batch_size: 4", factor=5)

CHAIN = ensemble("chain", [link(TRIPLE, "middle"), link(DOUBLE, "X", "middle")])
FORK = ensemble("fork", [link(DOUBLE), link(TRIPLE, "X", "Z")], ports=X + Y + Z)
DIAMOND = ensemble(
    "diamond",
    [
        link(DOUBLE, "X", "left"),
        link(TRIPLE, "X", "right"),
        Step(DOUBLE, {"X": "left", "W": "right"}, {"Y": "Y"}),
    ],
)
NESTED = ensemble("nested", [link(CHAIN, "X", "middle"), link(DIAMOND, "middle")])
OPTIONAL = ensemble("optional", [Step(DOUBLE, {"X": "X", "W": "W"}, {"Y": "Y"})], ports=X + OPTIONAL_W + Y)
BOTH = ensemble("both", [Step(DOUBLE, {"X": "X"}, {"Y": "Y", "Z": "Z"})], ports=X + Y + Z)
FED_BACK = ensemble("fed_back", [link(DOUBLE), link(TRIPLE, "Y", "Z")], ports=X + Y + Z)
RELAY = ensemble(
    "relay",
    [Step(DOUBLE, {"X": "X"}, {"Y": "y", "Z": "z"}), Step(DOUBLE, {"X": "y", "W": "z"}, {"Y": "Y"})],
)
BATCHED = ensemble("batched", [link(BATCHING, "X", "middle"), link(BATCHING, "middle")], "max_batch_size: 4")
ADDS_A_DIMENSION = ensemble("adds_a_dimension", [link(BATCHING, "X", "middle"), link(TRIPLE, "middle")])
KEEPS_ITS_ROWS = ensemble(
    "keeps_its_rows", [link(BATCHING)], ports=port("input", "X", "-1, -1") + port("output", "Y", "-1, -1")
)
LABELLED = ensemble(
    "labelled",
    [link(DOUBLE)],
    ports=X + port("output", "Y", more='label_filename: "own.txt"'),
    files={"own.txt": "one\ntwo\nthree\n"},
)

DEADLOCK = "unexpected deadlock"
VALUES = {"X": np.int32([1, 3, 2])}
ROWS = {"X": np.int32([[1, 2], [3, 4]])}


def run(client, model, inputs=VALUES, outputs=(), fragment="?", **options):
    """Leaves out the response's parameters, which have a case of their own."""
    answer = attempt(fragment, client.infer, model.serve(client.server), inputs, outputs, **options)
    answer.pop("parameters", None)
    return answer


@case(ALL_WAYS)
def chain(client):
    return run(client, CHAIN, outputs=["Y"], request_id="asked")


@case(["http"])
def response_parameters(client):
    return client.infer(CHAIN.serve(client.server), VALUES).get("parameters", {})


GRAPHS = {
    "diamond": (DIAMOND, VALUES, ()),
    "nested": (NESTED, VALUES, ()),
    "all_outputs": (FORK, VALUES, ()),
    "one_branch": (FORK, VALUES, ["Z"]),
    "one_output_of_a_step": (BOTH, VALUES, ["Z"]),
    "output_feeds_a_step": (FED_BACK, VALUES, ()),
    "optional_given": (OPTIONAL, {**VALUES, "W": np.int32([10, 10, 10])}, ()),
    "optional_left_out": (OPTIONAL, VALUES, ()),
    "empty_tensor": (DIAMOND, {"X": np.int32([])}, ()),
    "batched": (BATCHED, ROWS, ()),
    "adds_a_dimension": (ADDS_A_DIMENSION, VALUES, ()),
    "keeps_its_rows": (KEEPS_ITS_ROWS, ROWS, ()),
    "inherited_labels": (FORK, VALUES, {"Y": 2, "Z": 1}),
    "own_labels": (LABELLED, VALUES, {"Y": 2}),
}


@case(PROTOCOLS, each=GRAPHS)
def graph(client, row):
    journal = Journal(client.server)
    answer = run(client, *row)
    steps = zip(journal.models(), journal.order("inputs"))
    return [answer, sorted([model, repr(sorted(inputs.items()))] for model, inputs in steps)]


@case(["http"], each={"all": (), "one": ["Z"]})
def outputs_asked_of_a_step(client, outputs):
    journal = Journal(client.server)
    run(client, BOTH, outputs=outputs)
    return journal.order("wanted")


@case(["http"])
def unrequested_output_feeds_a_step(client):
    return run(client, FED_BACK, outputs=["Z"], fragment=DEADLOCK)


@case(["http"])
def only_the_optional_input(client):
    fragment = DEADLOCK if client.server.name == "triton" else "missing required input(s) ['X']"
    return run(client, OPTIONAL, {"W": np.int32([1])}, fragment=fragment)


@case(["http"], each={"to_a_step": RELAY, "to_the_client": BOTH})
def output_not_given(client, model):
    return run(client, model, parameters={"omit": "double"})


@case()
def branches_run_side_by_side(server):
    model, journal = DIAMOND.serve(server), Journal(server)
    with journal.holding("double", "both"), journal.holding("triple", "both"):
        sent = Sent(server, model, [1], "both")
        journal.wait_for("double", "both")
        journal.wait_for("triple", "both")
    return sent.answer()


@case(PROTOCOLS)
def request_reaches_every_step(client):
    journal = Journal(client.server)
    parameters = {"word": "hello", "count": 3, "flag": True}
    # Here a sequence id that is a string crashes Triton.
    options = {"request_id": "traced", "sequence_id": 6, "timeout": 600_000_000, **START}
    run(client, NESTED, parameters=parameters, **options)
    return {key: journal.order(key) for key in ("id", "sequence", "flags", "timeout", "parameters")}


@case()
def priority_reaches_a_step(server):
    step = batcher("ranked", "priority_levels: 2 default_priority_level: 2", size=1)
    model, journal = ensemble("ranking", [link(step)], "max_batch_size: 1").serve(server), Journal(server)
    with journal.busy(step.name, [[1]]):
        waiting = [
            enqueue(server, model, [[1]], "usual", queue=step.name),
            enqueue(server, model, [[2]], "urgent", queue=step.name, priority=1),
        ]
    return [[sent.answer() for sent in waiting], journal.order()]


ERRORS = {
    "first_step": (CHAIN, "double", "in ensemble 'chain', told to fail"),
    "last_step": (CHAIN, "triple", "in ensemble 'chain', told to fail"),
    "nested": (NESTED, "triple", "in ensemble 'nested', in ensemble 'chain', told to fail"),
}


@case(PROTOCOLS, each=ERRORS)
def step_fails(client, row):
    model, culprit, fragment = row
    journal = Journal(client.server)
    return [run(client, model, fragment=fragment, parameters={"fail": culprit}), journal.models()]


@case()
def error_waits_for_running_steps(server):
    model, journal = FORK.serve(server), Journal(server)
    with journal.holding("triple", "doomed"):
        with journal.holding("double", "doomed"):
            sent = Sent(server, model, [1], "doomed", fail="double")
            journal.wait_for("triple", "doomed")
            journal.wait_for("double", "doomed")
        wait_until(sent.is_answered) if server.name == "triton" else pause()
        is_early = sent.is_answered()
    return {"is_early": is_early, "answer": sent.answer("told to fail")}


REFUSALS = {
    "missing_input": (OPTIONAL, {}, (), "missing required input(s) ['X']"),
    "inner_tensor": (CHAIN, VALUES, ["middle"], "unexpected inference output 'middle' for model 'chain'"),
    "too_many_rows": (BATCHED, {"X": np.ones((5, 1), np.int32)}, (), "must be <= 4 for 'batched'"),
    "too_many_for_a_step": (KEEPS_ITS_ROWS, {"X": np.ones((5, 1), np.int32)}, (), "<= 4 for 'batching'"),
}


@case(PROTOCOLS, each=REFUSALS)
def refused(client, row):
    return run(client, *row)


STATEFUL = ensemble(
    "stateful", [link(TRIPLE, "X", "middle"), link(sequenced("remembering", "", size=0), "middle")]
)


@case(PROTOCOLS)
def sequence_step(client):
    journal = Journal(client.server)
    answers = [
        run(client, STATEFUL, fragment=NEEDS_START, sequence_id=4, **flags) for flags in (START, {}, END, {})
    ]
    return [answers, journal.order("sequence", "remembering"), journal.order("flags", "remembering")]


@case(["http"], each={"chain": CHAIN, "batched": BATCHED, "optional": OPTIONAL})
def config(client, model):
    found = client.ask("get_model_config", model.serve(client.server))
    # Triton 2.51 does not have this field yet.
    found["ensemble_scheduling"].setdefault("max_inflight_requests", 0)
    return found


@case(PROTOCOLS, each={"fork": FORK, "batched": BATCHED})
def metadata(client, model):
    return client.ask("get_model_metadata", model.serve(client.server))


@case()
def successes_counted(server):
    model = ensemble("succeeding", [link(BATCHING)], "max_batch_size: 4").serve(server)
    for rows in ([[1]], [[1], [2], [3]]):
        Sent(server, model, rows).answer()
    return counts_after(server, model, 2, 2)


@case()
def failure_counted(server):
    model = ensemble("failing", [link(TRIPLE)]).serve(server)
    Sent(server, model, [1], fail="triple").answer()
    # Triton counts it twice, and has done so by the time it has counted a later request.
    Sent(server, model, [1]).answer()
    found = counts_after(server, model, 2, success=1, nv_inference_request_success=1)
    return {name: count for name, count in found.items() if "fail" in name}


@case()
def stages_that_take_time(server):
    model = ensemble("timed", [link(TRIPLE)]).serve(server)
    Sent(server, model, [1]).answer()
    counts_after(server, model, 1, 1)
    [statistics] = server.fetch(f"/v2/models/{model}/stats").record()["body"]["model_stats"]
    stages = ("compute_input", "compute_infer", "compute_output")
    return [stage for stage in stages if statistics["inference_stats"][stage]["ns"] > 0]
