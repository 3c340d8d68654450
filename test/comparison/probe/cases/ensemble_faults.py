"""Graphs that cannot load. Each server words the cause its own way, so only the status is compared."""

from ..registry import case
from ..repository import Step, X, Y, ensemble, link, port, python_model
from .ensemble_streams import COUNTER
from .ensembles import BATCHING, DOUBLE, TRIPLE, Z

#: Faults that the ensemble's own config shows.
IN_THE_CONFIG = [
    ensemble("no_steps", []),
    ensemble("no_producer", [link(TRIPLE, "X", "middle"), link(TRIPLE, "midle")]),
    ensemble("two_producers", [link(TRIPLE), link(DOUBLE)]),
    ensemble("unused_input", [link(TRIPLE)], ports=X + port("input", "W") + Y),
    ensemble("unused_tensor", [link(TRIPLE), link(DOUBLE, "X", "spare")]),
    ensemble("output_never_made", [link(TRIPLE)], ports=X + Y + Z),
    ensemble("cycle", [Step(DOUBLE, {"X": "X", "W": "back"}, {"Y": "Y"}), link(TRIPLE, "Y", "back")]),
    ensemble("instance_group", [link(TRIPLE)], "instance_group { count: 2 }"),
    ensemble("warm_up", [link(TRIPLE)], 'model_warmup { name: "sample" batch_size: 1 }'),
]

#: Faults that show only beside the models of the steps.
IN_THE_STEPS = [
    ensemble("absent_model", [link(python_model("absent"))], parts=()),
    ensemble("absent_version", [link(TRIPLE, version=9)]),
    ensemble("unknown_input", [Step(TRIPLE, {"X": "X", "V": "X"}, {"Y": "Y"})]),
    ensemble("unknown_output", [Step(TRIPLE, {"X": "X"}, {"V": "Y"})]),
    ensemble("unmapped_input", [Step(DOUBLE, {"W": "X"}, {"Y": "Y"})]),
    ensemble("wrong_type", [link(TRIPLE)], ports=port("input", "X", datatype="FP32") + Y),
    ensemble("wrong_shape", [link(TRIPLE)], ports=port("input", "X", "2, 2, 2") + Y),
    ensemble("larger_batches", [link(BATCHING)], "max_batch_size: 8"),
    ensemble(
        "joined_streams",
        [link(COUNTER, "X", "a"), link(COUNTER, "X", "b"), Step(DOUBLE, {"X": "a", "W": "b"}, {"Y": "Y"})],
    ),
    ensemble("no_version_folder", [link(TRIPLE)], versions=()),
]


@case(each={model.name: model for model in IN_THE_CONFIG + IN_THE_STEPS})
def refused(server, model):
    return [model.try_to_load(server), model.is_ready(server)]
