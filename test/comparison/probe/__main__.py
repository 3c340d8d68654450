"""Runs the cases that the argument names, and prints what the server did. With no server, lists them."""

import faulthandler
import importlib
import json
import sys
import traceback

from .registry import CASES
from .server import Server

CASE_LIMIT_SECONDS = 120


def observe(server, cases):
    results = {}
    for name in cases:
        # A server that leaves a case waiting would do the same to all that follow, so this ends the probe.
        faulthandler.dump_traceback_later(CASE_LIMIT_SECONDS, exit=True)
        print(name, file=sys.stderr, flush=True)
        try:
            results[name] = {"observed": CASES[name](server)}
        except Exception:
            results[name] = {"crash": traceback.format_exc()}
            if not server.is_live():
                sys.exit(f"the server is gone:\n{results[name]['crash']}")
    faulthandler.cancel_dump_traceback_later()
    return results


def main(modules, cases=None, server=None):
    for module in modules:
        importlib.import_module(f".cases.{module}", __package__)
    if server is None:
        return {module: [name for name in CASES if name.startswith(f"{module}.")] for module in modules}
    return observe(Server(**server), cases)


json.dump(main(**json.loads(sys.argv[1])), sys.stdout, allow_nan=False)
