"""The sequence batcher. Each case ends its sequences, so that the next finds every slot free."""

import numpy as np

from ..records import attempt
from ..registry import PROTOCOLS, case
from ..repository import port, python_model
from ..traffic import Journal, Sent, enqueue, pause
from .decoupled import converse

ENDLESS = 600_000_000
START, END = {"sequence_start": True}, {"sequence_end": True}
ROW = [[1]]
NEEDS_START = "must specify the START flag"


def controls(id_type="UINT64"):
    kinds = {
        "START": "int32_false_true: [5, 7]",
        "END": "fp32_false_true: [0, 1]",
        "READY": "bool_false_true: [false, true]",
        "CORRID": f"data_type: TYPE_{id_type}",
    }
    return " ".join(
        f'control_input {{ name: "{kind}" control {{ kind: CONTROL_SEQUENCE_{kind} {values} }} }}'
        for kind, values in kinds.items()
    )


def sequenced(name, settings, size=2, idle=ENDLESS, config="", **others):
    batching = f"sequence_batching {{ max_sequence_idle_microseconds: {idle} {settings} }}"
    return python_model(name, f"max_batch_size: {size} {batching} {config}", **others)


DIRECT = sequenced("direct", f"direct {{}} {controls()}")
OLDEST = sequenced("oldest", f"oldest {{ max_candidate_sequences: 3 }} {controls('INT32')}")
NAMED = sequenced("named", "", size=0)
STRING_CONTROL = sequenced("string_control", controls("STRING"), size=0)
SPREAD = sequenced("spread", "", config="instance_group { count: 2 kind: KIND_CPU }")
STRATEGIES = {"direct": DIRECT, "oldest": OLDEST}


def step(server, model, sequence, flags=None, fragment="?", inputs=ROW):
    return Sent(server, model, inputs, sequence_id=sequence, **(flags or {})).answer(fragment)


def rows(journal):
    """Each batch as a list of `sequence:flags`, or `-` for a filler."""
    return [
        [f"{row['sequence']}:{row['flags']}" if row["inputs"]["READY"] == [[True]] else "-" for row in batch]
        for batch in (run["requests"] for run in journal.entries("execute"))
    ]


LIVES = {
    "direct": (DIRECT, 2**63 + 1, ROW),
    "oldest": (OLDEST, 2**32 + 9, ROW),
    "named": (NAMED, "a name", [1]),
    "longest_name": (STRING_CONTROL, "n" * 128, [1]),
}


@case(PROTOCOLS, each=LIVES)
def life(client, row):
    model, sequence, x = row
    name, journal = model.serve(client.server), Journal(client.server)
    # Over gRPC the stock client sends the id as a signed integer.
    if isinstance(sequence, int) and client is client.server.client("grpc"):
        sequence %= 2**63
    answers = [
        client.infer(name, {"X": np.int32(x)}, sequence_id=sequence, **flags)
        for flags in (START, {}, END, {**START, **END})
    ]
    return [answers, *(repr(journal.batches(key)) for key in ("sequence", "flags")), sorted_inputs(journal)]


def sorted_inputs(journal):
    """As text, which keeps 64-bit ids."""
    pairs = zip(journal.order("inputs"), journal.order("types"))
    return [{name: f"{types[name]} {inputs[name]}" for name in inputs} for inputs, types in pairs]


@case()
def filler_row(server):
    model = DIRECT.serve(server)
    step(server, model, 1, START)
    journal = Journal(server)
    answer = step(server, model, 2, {**START, **END})
    [[filler, _]] = [run["requests"] for run in journal.entries("execute")]
    step(server, model, 1, END)
    shape = np.shape(filler["inputs"].pop("X"))
    return [answer, shape, {key: filler[key] for key in ("id", "sequence", "flags", "inputs")}]


@case(each=STRATEGIES)
def rows_of_a_batch(server, strategy):
    model = strategy.serve(server)
    for sequence in (1, 2):
        step(server, model, sequence, START)
    journal = Journal(server)
    with journal.busy(model, ROW, sequence_id=2):
        waiting = [
            enqueue(server, model, [[value]], sequence_id=sequence, **flags)
            for value, sequence, flags in [(3, 1, {}), (4, 1, END)]
        ]
    return [[sent.answer() for sent in waiting], step(server, model, 2, END), rows(journal)]


@case()
def oldest_joins_sequences(server):
    settings = f"max_candidate_sequences: 3 preferred_batch_size: 2 max_queue_delay_microseconds: {ENDLESS}"
    model = sequenced("joining", f"oldest {{ {settings} }} {controls()}").serve(server)
    journal = Journal(server)
    waiting = [enqueue(server, model, ROW, sequence_id=1, **flags) for flags in (START, END)]
    answers = [step(server, model, 2, START), step(server, model, 2, END)]
    return [answers, [sent.answer() for sent in waiting], [sorted(batch) for batch in rows(journal)]]


@case()
def direct_waits_for_utilization(server):
    settings = f"max_queue_delay_microseconds: {ENDLESS} minimum_slot_utilization: 1"
    model = sequenced("utilized", f"direct {{ {settings} }} {controls()}").serve(server)
    journal = Journal(server)
    early = enqueue(server, model, [[3]], sequence_id=1, **START, **END)
    pause()
    return [step(server, model, 2, {**START, **END}), early.answer(), rows(journal)]


@case(each=STRATEGIES)
def restart(server, strategy):
    model, journal = strategy.serve(server), Journal(server)
    return [[step(server, model, 1, flags) for flags in (START, {}, START, END)], rows(journal)]


@case()
def stays_on_its_instance(server):
    model, journal = SPREAD.serve(server), Journal(server)
    for flags in (START, {}, END):
        for sequence in (1, "1"):
            step(server, model, sequence, flags)
    instances = [run["instance"] for run in journal.entries("execute")]
    return [[instances.index(instance) for instance in instances], journal.batches("sequence")]


@case()
def backlog(server):
    model, journal = NAMED.serve(server), Journal(server)
    step(server, model, "holder", START, inputs=[1])
    arrivals = [("b", START), ("c", {**START, **END}), ("b", {}), ("b", END)]
    waiting = [enqueue(server, model, [2], sequence_id=name, **flags) for name, flags in arrivals]
    step(server, model, "holder", END, inputs=[1])
    return [[sent.answer() for sent in waiting], journal.order("sequence"), journal.order("flags")]


@case()
def backlog_timeout(server):
    model = NAMED.serve(server)
    step(server, model, "holder", START, inputs=[1])
    fragment = "timeout of the corresponding sequence has been expired"
    return [
        step(server, model, "late", {**START, "timeout": 1000}, fragment, [1]),
        step(server, model, "late", END, NEEDS_START, [1]),
        step(server, model, "holder", END, inputs=[1]),
    ]


@case()
def id_is_free_once_its_end_is_queued(server):
    model, journal = NAMED.serve(server), Journal(server)
    with journal.busy(model, [1], sequence_id="a", **START):
        waiting = [enqueue(server, model, [2], sequence_id="a", **END)]
        refusal = step(server, model, "a", {}, NEEDS_START, [1])
        waiting.append(enqueue(server, model, [3], sequence_id="a", **START, **END))
    return [refusal, [sent.answer() for sent in waiting], journal.order("flags")]


@case()
def survives_an_error(server):
    model = DIRECT.serve(server)
    return [step(server, model, 1, flags, "told to fail") for flags in (START, {"fail": model}, END)]


@case()
def idle_timeout(server):
    model, journal = sequenced("impatient", "", size=1, idle=100_000).serve(server), Journal(server)
    # The second sequence gets the only slot when the first has expired.
    answers = [step(server, model, 1, START), step(server, model, 2, {**START, **END})]
    return [answers, step(server, model, 1, END, NEEDS_START), journal.order("flags")]


REFUSALS = {
    "no_id": (ROW, START, "must specify a non-zero or non-empty correlation ID"),
    "no_start": (ROW, {"sequence_id": 5}, f"for sequence 5 to model 'direct' {NEEDS_START}"),
    "only_end": (ROW, {"sequence_id": 5, **END}, NEEDS_START),
    "two_rows": ([[1], [2]], {"sequence_id": 5, **START}, "must specify batch-size 1"),
}


@case(PROTOCOLS, each=REFUSALS)
def refused(client, row):
    x, options, fragment = row
    return attempt(fragment, client.infer, DIRECT.serve(client.server), {"X": np.int32(x)}, **options)


@case()
def id_of_the_wrong_type(server):
    return step(server, DIRECT.serve(server), "a name", {**START, **END}, "CORRID")


@case()
def short_name_in_a_control(server):
    flags, fragment = {**START, **END}, "unexpected number of string elements"
    return step(server, STRING_CONTROL.serve(server), "short", flags, fragment, [1])


@case(["http"], each=STRATEGIES)
def description(client, strategy):
    model = strategy.serve(client.server)
    return [client.ask("get_model_config", model), client.ask("get_model_metadata", model)]


ITERATIVE = sequenced(
    "iterative",
    "iterative_sequence: true",
    size=0,
    config="model_transaction_policy { decoupled: true }",
    ports=port("input", "X", "1") + port("output", "Y", "3"),
    program="iterator",
)


@case(["stream"], each={"without_id": {}, "with_id": {"sequence_id": 7, **START}})
def iterative(client, options):
    request = (ITERATIVE.serve(client.server), {"X": np.int32([3])}), options
    return converse(client, [request])
