"""One core's share of the Loop baseline: MiniLM in single-threaded ONNX Runtime, with no server.

For each line of input, a number of seconds, it runs for that long. It then prints the rows that it did,
the seconds that they took, and the seconds of CPU time.
"""

import sys
import time

import numpy as np
import onnxruntime

from benchmarks.python.models import tokens

ROWS = 16
TOKENS = 16


def main() -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(sys.argv[1], options)
    batch = tokens(np.random.default_rng(0), TOKENS, ROWS)

    for line in sys.stdin:
        rows = 0
        start, start_cpu = time.perf_counter(), time.process_time()
        while time.perf_counter() - start < float(line):
            session.run(None, batch)
            rows += ROWS
        print(rows, time.perf_counter() - start, time.process_time() - start_cpu, flush=True)


if __name__ == "__main__":
    main()
