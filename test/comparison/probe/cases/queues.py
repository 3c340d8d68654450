"""The dynamic batcher's priorities, queue policies, ordering and ragged inputs."""

import numpy as np

from ..records import attempt
from ..registry import PROTOCOLS, case
from ..repository import Y, port, python_model
from ..server import wait_until
from ..traffic import Journal, Sent, counts, counts_after, enqueue, pause

URGENT, USUAL, BOUNDED, REJECTING, DELAYING, PATIENT, UNTIMED, FIXED = range(1, 9)
BRIEF, ENDLESS = 1000, 600_000_000

POLICIES = {
    BOUNDED: "max_queue_size: 2",
    REJECTING: f"default_timeout_microseconds: {BRIEF} allow_timeout_override: true",
    DELAYING: f"default_timeout_microseconds: {ENDLESS} allow_timeout_override: true timeout_action: DELAY",
    PATIENT: f"default_timeout_microseconds: {ENDLESS} allow_timeout_override: true",
    UNTIMED: "allow_timeout_override: true",
    FIXED: f"default_timeout_microseconds: {ENDLESS}",
}


def batcher(name, settings, config="", size=2, **others):
    return python_model(name, f"max_batch_size: {size} dynamic_batching {{ {settings} }} {config}", **others)


LEVELLED = batcher(
    "levelled",
    # With a size written down, Neso does not pick its own by the time that batches take.
    f"preferred_batch_size: 2 priority_levels: {FIXED} default_priority_level: {USUAL} "
    + " ".join(f"priority_queue_policy {{ key: {n} value {{ {text} }} }}" for n, text in POLICIES.items()),
    ports=port("input", "X") + port("input", "W", more="optional: true") + Y,
)

ROW, FULL = [[1]], [[1], [2]]
FULL_QUEUE, EXPIRED = "Exceeds maximum queue size", "Request timeout expired"

#: The requests that arrive while the model is busy: an id, the inputs and the parameters.
ARRIVALS = {
    "by_priority": [("low", FULL, {"priority": 3}), ("usual", FULL, {}), ("high", FULL, {"priority": 1})],
    "within_a_level": [(name, FULL, {"priority": 1}) for name in "abc"],
    "unknown_levels": [
        ("low", FULL, {"priority": 3}),
        ("above", FULL, {"priority": 99}),
        ("zero", FULL, {"priority": 0}),
        ("high", FULL, {"priority": 1}),
    ],
    "mixed_levels": [("low", ROW, {"priority": 3}), ("usual", ROW, {}), ("high", ROW, {"priority": 1})],
    "too_large_to_join": [("a", ROW, {}), ("large", FULL, {}), ("b", ROW, {})],
    "another_shape": [("a", ROW, {}), ("wide", [[1, 2]], {}), ("b", ROW, {})],
    "optional_input": [("without", ROW, {}), ("with", {"X": ROW, "W": ROW}, {})],
    "delayed": [
        ("late", FULL, {"priority": DELAYING, "timeout": BRIEF}),
        ("lower", FULL, {"priority": PATIENT}),
        ("in_time", FULL, {"priority": DELAYING}),
    ],
    "override_not_allowed": [("a", FULL, {"priority": FIXED, "timeout": BRIEF})],
}


@case(each=ARRIVALS)
def batches(server, arrivals):
    model, journal = LEVELLED.serve(server), Journal(server)
    with journal.busy(model, FULL):
        waiting = [enqueue(server, model, inputs, name, **options) for name, inputs, options in arrivals]
        if any("timeout" in options for _, _, options in arrivals):
            pause()
    for sent in waiting:
        answer = sent.answer()
        assert isinstance(answer, list), answer
    return journal.batches()[1:]


@case(PROTOCOLS)
def bound_of_a_level(client):
    server = client.server
    model = LEVELLED.serve(server)
    with Journal(server).busy(model, FULL):
        waiting = [enqueue(server, model, FULL, priority=BOUNDED) for _ in range(2)]
        waiting.append(enqueue(server, model, ROW, priority=USUAL))
        refusal = attempt(FULL_QUEUE, client.infer, model, {"X": np.int32(ROW)}, priority=BOUNDED)
    return [refusal, [sent.answer() for sent in waiting], Sent(server, model, ROW, priority=BOUNDED).answer()]


TIMEOUTS = {
    "default": {"priority": REJECTING},
    "shortened": {"priority": PATIENT, "timeout": BRIEF},
    "not_lengthened": {"priority": REJECTING, "timeout": ENDLESS},
}


@case(each=TIMEOUTS)
def expires_while_busy(server, parameters):
    model, journal = LEVELLED.serve(server), Journal(server)
    with journal.busy(model, FULL):
        answer = Sent(server, model, ROW, "late", **parameters).answer(EXPIRED)
    return [answer, journal.order()]


@case(["grpc"])
def expires_over_grpc(client):
    model = LEVELLED.serve(client.server)
    with Journal(client.server).busy(model, FULL):
        return attempt(EXPIRED, client.infer, model, {"X": np.int32(ROW)}, priority=PATIENT, timeout=BRIEF)


@case()
def timeout_without_default(server):
    model = LEVELLED.serve(server)
    with Journal(server).busy(model, FULL):
        sent = enqueue(server, model, ROW, priority=UNTIMED, timeout=BRIEF)
        pause() if server.name == "triton" else wait_until(sent.is_answered)
    return sent.answer(EXPIRED)


@case(each={"expired": EXPIRED, "full": FULL_QUEUE})
def failures_counted(server, fragment):
    policy = f"default_queue_policy {{ max_queue_size: 1 {POLICIES[PATIENT]} }}"
    model = batcher("refusing", policy).serve(server)
    before = counts(server, model)
    with Journal(server).busy(model, FULL):
        if fragment == FULL_QUEUE:
            waiting = enqueue(server, model, ROW)
        refusal = Sent(server, model, ROW, timeout=BRIEF).answer(fragment)
    if fragment == EXPIRED:
        waiting = Sent(server, model, ROW)
    waiting.answer()
    total = before["success"] + 2
    change = counts_after(server, model, 0, success=total, nv_inference_request_success=total) - before
    return [refusal, {name: count for name, count in change.items() if "fail" in name}]


@case(each={"preserved": "true", "free": "false"})
def ordering(server, is_preserved):
    two = "instance_group { count: 2 kind: KIND_CPU }"
    model = batcher(f"ordered_{is_preserved}", f"preserve_ordering: {is_preserved}", two).serve(server)
    journal = Journal(server)
    with journal.busy(model, FULL):
        second = Sent(server, model, [[3], [4]], "second")
        journal.wait_for(model, "second")
        pause() if is_preserved == "true" else wait_until(second.is_answered)
        overtook = second.is_answered()
    return {"overtook": overtook, "answer": second.answer()}


@case()
def ragged(server):
    ports = port("input", "X", more="allow_ragged_batch: true") + Y
    model = batcher("ragged", f"max_queue_delay_microseconds: {ENDLESS}", size=3, ports=ports).serve(server)
    journal = Journal(server)
    waiting = [enqueue(server, model, rows) for rows in ([[1]], [[2, 3, 4]], [[5, 6]])]
    return [[sent.answer() for sent in waiting], journal.batches("inputs")]


@case(["http"])
def config(client):
    return client.ask("get_model_config", LEVELLED.serve(client.server))["dynamic_batching"]


FAULTS = {
    "default_level_too_high": "priority_levels: 2 default_priority_level: 3",
    "policy_for_no_level": "priority_levels: 2 default_priority_level: 1 "
    "priority_queue_policy { key: 3 value { max_queue_size: 1 } }",
    "ordered_priorities": "preserve_ordering: true priority_levels: 2 default_priority_level: 1",
    "ordered_delay": f"preserve_ordering: true default_queue_policy {{ {POLICIES[DELAYING]} }}",
}


@case(each={name: batcher(name, settings) for name, settings in FAULTS.items()})
def refused(server, model):
    return model.try_to_load(server)
