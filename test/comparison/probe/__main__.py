"""Runs every case against the server that the argument describes, and prints what it did as JSON."""

import faulthandler
import importlib
import json
import sys
import traceback

from .registry import CASES
from .server import Server

CASE_LIMIT_SECONDS = 40

# In this order: the last two change what is loaded, and hang up on the server.
MODULES = [
    "tensors",
    "validation",
    "descriptions",
    "model_api",
    "failures",
    "batching",
    "decoupled",
    "generate",
    "calls",
    "custom_metrics",
    "loading",
    "cancellation",
]


def main():
    server = Server(**json.loads(sys.argv[1]))
    for module in MODULES:
        importlib.import_module(f".cases.{module}", __package__)
    results = {}
    for name, run in CASES.items():
        # A server that leaves a case waiting would do the same to all that follow, so this ends the probe.
        faulthandler.dump_traceback_later(CASE_LIMIT_SECONDS, exit=True)
        print(name, file=sys.stderr, flush=True)
        try:
            results[name] = {"observed": run(server)}
        except Exception:
            results[name] = {"crash": traceback.format_exc()}
            if not server.is_live():
                sys.exit(f"the server is gone:\n{results[name]['crash']}")
    faulthandler.cancel_dump_traceback_later()
    json.dump(results, sys.stdout, allow_nan=False)


main()
