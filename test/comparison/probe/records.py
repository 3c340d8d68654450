"""Turns what a server said into records that can be compared."""

import numpy as np
from tritonclient.utils import InferenceServerException


def failure(status, message, fragment):
    """Servers may say more around `fragment`. A message without it is kept whole, under another key."""
    return {"status": status, **({"says": fragment} if fragment in message else {"says_instead": message})}


def status_of(error):
    """An error inside a gRPC stream has no status."""
    status = error.status()
    return int(status) if status and status.isdigit() else status and status.removeprefix("StatusCode.")


def attempt(fragment, action, *arguments, **options):
    """The action's result, or its failure."""
    try:
        return action(*arguments, **options)
    except InferenceServerException as error:
        return failure(status_of(error), error.message(), fragment)


def values_of(array):
    """As text, which keeps NaN, the sign of zero and 64-bit integers."""
    if array.dtype == object:
        # The stock client gives strings for JSON, and bytes otherwise.
        return repr([value.encode() if isinstance(value, str) else value for value in array.flat])
    return repr(np.ravel(array).tolist())
