"""The rate limiter, on a server whose flags give it four of the resource `sized`."""

from ..registry import case
from ..traffic import Journal, Sent, enqueue, pause
from .rate_limiter import limited

HALVES = limited("halves", count=3, sized=2)


@case()
def instances_share_a_resource(server):
    model, journal = HALVES.serve(server), Journal(server)
    with journal.busy(model, [1]), journal.holding(model, "second"):
        second = Sent(server, model, [2], "second")
        journal.wait_for(model, "second")
        third = enqueue(server, model, [3], "third")
        pause()
        started = journal.order()
    return [started, second.answer(), third.answer()]


@case()
def need_above_the_size(server):
    greedy = limited("greedy", sized=5)
    return [greedy.try_to_load(server), greedy.is_ready(server)]


@case()
def resource_that_no_flag_names(server):
    return limited("unlisted", unsized=1).try_to_load(server, "is limited to 0")
