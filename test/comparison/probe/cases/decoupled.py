from ..clients import text
from ..records import attempt, failure, status_of
from ..registry import PROTOCOLS, case
from .tensors import ADDENDS

SCRIPTS = {
    "none": ".",
    "one_with_flag": "1.",
    "one_then_flag": "1 .",
    "many": "1 2 3 .",
    "from_thread": "thread 1 2 3.",
    "error_last": "1 error.",
    "error_in_between": "1 error 2 .",
    "exception": "1 raise",
    "returns_response": "return",
}

FRAGMENTS = [
    "a step failed",
    "ValueError: the script raised",
    "Python model 'streamer_0' is using the decoupled mode and the execute function must return None.",
    "Request for unknown model: 'absent' is not found",
]


def known_failure(status, message):
    return failure(status, message, next((fragment for fragment in FRAGMENTS if fragment in message), "?"))


def converse(client, requests, headers=None):
    """Sends the requests on one stream, closes it, and gives all that came back."""
    with client.stream(headers) as received:
        for arguments, options in requests:
            client.send(*arguments, **options)
    outcomes = [received.get() for _ in range(received.qsize())]
    return [
        known_failure(status_of(outcome), outcome.message())
        if isinstance(outcome, Exception)
        else client.record(outcome)
        for outcome in outcomes
    ]


def scripted(script, **options):
    return ("streamer", {"SCRIPT": text(script)}), {"request_id": "streamed", **options}


@case(["stream"], each=SCRIPTS)
def script(client, steps):
    return converse(client, [scripted(steps)])


@case(["stream"], each=SCRIPTS)
def script_with_empty_final(client, steps):
    return converse(client, [scripted(steps, enable_empty_final_response=True)])


@case(["stream"])
def empty_final_of_named_version(client):
    return converse(client, [scripted("1 .", enable_empty_final_response=True, model_version="1")])


@case(["stream"])
def error_as_status(client):
    return converse(client, [scripted("error.")], {"triton_grpc_error": "true"})


@case(["stream"])
def stream_survives_refusal(client):
    return converse(client, [(("absent", ADDENDS), {}), (("add_sub", ADDENDS), {})])


# Triton can hang on a stream that mixes these with requests to a decoupled model.
@case(["stream"])
def ordered_requests(client):
    return converse(client, [(("add_sub", ADDENDS, ["SUM"]), {"request_id": f"r{n}"}) for n in range(4)])


@case(PROTOCOLS)
def unary_call(client):
    fragment = "doesn't support models with decoupled transaction policy"
    return attempt(fragment, client.infer, "streamer", {"SCRIPT": text("1.")})
