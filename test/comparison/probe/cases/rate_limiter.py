"""No flag gives a size, so each resource is as large as the largest need for it."""

from collections import Counter

from ..registry import case
from ..repository import python_model
from ..traffic import Journal, Sent, enqueue, pause, pending


def limited(name, count=1, priority=1, **needs):
    resources = " ".join(f'resources {{ name: "{name}" count: {need} }}' for name, need in needs.items())
    limits = f"rate_limiter {{ {resources} priority: {priority} }}"
    return python_model(name, f"instance_group {{ kind: KIND_CPU count: {count} {limits} }}")


BOTH, OTHER = limited("both", cores=2, memory=1), limited("other", cores=1)
LARGE, SMALL = limited("large", memory=3), limited("small", memory=1, priority=2)
FREE = python_model("free")


@case(each={"same_resource": (LARGE, SMALL), "one_of_two": (BOTH, LARGE)})
def waits(server, models):
    holder, waiter = (model.serve(server) for model in models)
    journal = Journal(server)
    with journal.busy(holder, [1]):
        sent = enqueue(server, waiter, [2])
        pause()
        meanwhile = {"ran": journal.models(), "pending": pending(server, waiter)}
    return [meanwhile, sent.answer()]


@case(each={"enough_left": (BOTH, SMALL), "other_resource": (OTHER, LARGE), "no_needs": (BOTH, FREE)})
def runs_beside(server, models):
    LARGE.serve(server)
    holder, other = (model.serve(server) for model in models)
    with Journal(server).busy(holder, [1]):
        return Sent(server, other, [2]).answer()


@case()
def released_after_an_error(server):
    failing, other = LARGE.serve(server), SMALL.serve(server)
    return [
        Sent(server, failing, [1], fail=failing).answer("told to fail"),
        Sent(server, other, [1]).answer(),
    ]


@case()
def turns_by_priority(server):
    rivals = (limited("seldom", memory=3, priority=2), limited("often", memory=3))
    holder, *others = (model.serve(server) for model in (LARGE, *rivals))
    journal = Journal(server)
    with journal.busy(holder, [1]):
        waiting = [enqueue(server, model, [1]) for model in others for _ in range(6)]
    for sent in waiting:
        sent.answer()
    # Either may go first.
    return Counter(journal.models()[1:7])


@case(["http"])
def config(client):
    [group] = client.ask("get_model_config", BOTH.serve(client.server))["instance_group"]
    return group["rate_limiter"]


# Last, since it leaves Triton's resources taken.
@case()
def call_that_needs_the_same_resource(server):
    caller, callee = LARGE.serve(server), SMALL.serve(server)
    journal = Journal(server)
    sent = Sent(server, caller, [4], "calling", call=callee)
    journal.wait_for(caller, "calling")
    if server.name == "triton":
        pause()
        if not sent.is_answered():
            return "hangs"
    return sent.answer()
