from ..clients import text
from ..records import attempt, failure
from ..registry import PROTOCOLS, by_name, case

CODES = by_name(
    "UNKNOWN",
    "INTERNAL",
    "NOT_FOUND",
    "INVALID_ARG",
    "UNAVAILABLE",
    "UNSUPPORTED",
    "ALREADY_EXISTS",
    "CANCELLED",
)

MISTAKES = {
    "error_with_outputs": "no",
    "value_error": "Failed to process the request(s) for model 'quirky_0', message: ValueError: bad value",
    "model_exception": "message: TritonModelException: bad model",
    "too_few": "Number of InferenceResponse objects do not match",
    "too_many": "Number of InferenceResponse objects do not match",
    "not_a_list": "Expected a list in the execute return",
    "not_a_response": "Expected an 'InferenceResponse' object in the execute function return list",
    "wrong_type": "model 'quirky' returned output 'PAIR' with the type FP64, but its config says INT32",
    "wrong_shape": "model 'quirky' returned output 'PAIR' with the shape [3], but its config says [2]",
}


def behave(client, way, fragment):
    return attempt(fragment, client.infer, "quirky", {"WAY": text(way)})


@case(["http", "grpc", "stream"], each=CODES)
def error_code(client, code):
    return behave(client, f"error {code}", f"refused with {code}, 100% d\u00e9lib\u00e9r\u00e9")


@case(PROTOCOLS, each={row[0]: row for row in MISTAKES.items()})
def mistake(client, row):
    return behave(client, *row)


@case(["grpc"])
def final_flag_alone(client):
    message = client.result("quirky", {"WAY": text("final_flag_alone")}).as_numpy("TEXT")[0].decode()
    return failure(
        "raised", message, "Non-decoupled model cannot send complete final before sending a response"
    )
