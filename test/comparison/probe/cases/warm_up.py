import numpy as np

from ..registry import case
from ..repository import X, Y, port, python_model
from ..traffic import Journal, Sent, counts_after
from .sequences import controls


def tensor(name, source, dims="2", datatype="INT32"):
    return f'inputs {{ key: "{name}" value {{ data_type: TYPE_{datatype} dims: [{dims}] {source} }} }}'


def sample(name, inputs, settings="batch_size: 1"):
    return f'model_warmup {{ name: "{name}" {settings} {inputs} }}\n'


ZEROS = tensor("X", "zero_data: true")
FROM_FILE = tensor("X", 'input_data_file: "row"')
FILES = {"warmup/row": np.int32([7, 8]).tobytes(), "warmup/text": b"\x02\0\0\0hi"}

MODELS = [
    python_model(
        "batches",
        "max_batch_size: 4 instance_group { count: 2 kind: KIND_CPU }"
        + sample("rows", FROM_FILE, "batch_size: 3")
        + sample("skipped", FROM_FILE, "batch_size: 0")
        + sample("repeated", ZEROS, "batch_size: 1 count: 2"),
        files=FILES,
    ),
    python_model(
        "strings",
        "".join(
            sample(f"s{n}", ZEROS + tensor("S", source, "1", "STRING"))
            for n, source in enumerate(["zero_data: true", "random_data: true", 'input_data_file: "text"'])
        ),
        ports=X + port("input", "S", "1", datatype="STRING") + Y,
        files=FILES,
    ),
    python_model(
        "controlled",
        f"max_batch_size: 1 sequence_batching {{ {controls()} }}"
        + sample(
            "start",
            ZEROS
            + "".join(
                tensor(name, "zero_data: true", "1", datatype)
                for name, datatype in {
                    "START": "INT32",
                    "END": "FP32",
                    "READY": "BOOL",
                    "CORRID": "UINT64",
                }.items()
            ),
        ),
    ),
]


@case(each={model.name: model for model in MODELS})
def runs(server, model):
    """What each instance had run by the time the load returned."""
    journal, by_instance = Journal(server), {}
    model.load(server)
    for run in journal.entries("execute"):
        by_instance.setdefault(run["instance"], []).append([request["inputs"] for request in run["requests"]])
    return by_instance


@case()
def random_values(server):
    journal = Journal(server)
    python_model("random", sample("noise", tensor("X", "random_data: true", "64"))).load(server)
    [inputs] = journal.order("inputs")
    return {"length": len(inputs["X"]), "varies": len(set(inputs["X"])) > 1}


@case()
def counted(server):
    model = python_model("warmed", "max_batch_size: 4 " + sample("two", ZEROS, "batch_size: 2")).serve(server)
    Sent(server, model, [[1], [2], [3]]).answer()
    return counts_after(server, model, 1, **{"batches of 3": 1})


# A sample that the model fails cannot be compared: it can crash Triton.
FAULTS = {
    "absent_file": python_model("absent_file", sample("file", FROM_FILE)),
    "short_file": python_model("short_file", sample("file", FROM_FILE), files={"warmup/row": b"1234"}),
    "variable_dims": python_model("variable", sample("zeros", tensor("X", "zero_data: true", "-1"))),
    "unknown_input": python_model("unknown", sample("zeros", ZEROS + tensor("V", "zero_data: true"))),
}


@case(each=FAULTS)
def refused(server, model):
    return [model.try_to_load(server), model.is_ready(server)]
