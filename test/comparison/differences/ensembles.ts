import { says } from "./notation.js";

const DEADLOCK = says(400, "unexpected deadlock");
const MIXED_STREAMS = says(400, "different decoupled");

const failures = (count) => ({ fail: count, 'nv_inference_request_failure reason="OTHER"': count });
const failed = (early) => ({ is_early: early, answer: says(503, "told to fail") });

export const ENSEMBLES = [
  {
    reason: "An ensemble's response has no sequence parameters.",
    cases: {
      "ensembles.response_parameters/http": {
        neso: {},
        triton: { sequence_id: 0, sequence_start: false, sequence_end: false },
      },
    },
  },
  {
    reason: "A step is asked for only those outputs that the request needs.",
    cases: { "ensembles.outputs_asked_of_a_step.one/http": { neso: [["Z"]], triton: [["Y", "Z"]] } },
  },
  {
    reason: "An output that was not requested is still made if a step needs it.",
    cases: {
      "ensembles.unrequested_output_feeds_a_step/http": {
        neso: {
          model_name: "fed_back",
          model_version: "1",
          outputs: { Z: { datatype: "INT32", shape: [3], values: "[6, 18, 12]" } },
        },
        triton: DEADLOCK,
      },
    },
  },
  {
    reason: "A missing input is named, even when an optional one makes up the number.",
    cases: {
      "ensembles.only_the_optional_input/http": {
        neso: says(400, "missing required input(s) ['X']"),
        triton: DEADLOCK,
      },
    },
  },
  {
    reason: "An error is sent once the running steps have finished, as in later releases of Triton.",
    cases: { "ensembles.error_waits_for_running_steps": { neso: failed(false), triton: failed(true) } },
  },
  {
    reason: "An ensemble's failure is counted once, as in later releases of Triton.",
    cases: { "ensembles.failure_counted": { neso: failures(1), triton: failures(2) } },
  },
  {
    reason: "The whole of an ensemble's time is its compute_infer.",
    cases: {
      "ensembles.stages_that_take_time": {
        neso: ["compute_infer"],
        triton: ["compute_input", "compute_infer", "compute_output"],
      },
    },
  },
  {
    reason: "A tensor from outside a stream goes with each of the stream's responses.",
    cases: {
      "ensemble_streams.plain_tensor_and_stream.into_a_step/stream": {
        neso: ["Y=[6]", "Y=[8]"],
        triton: MIXED_STREAMS,
      },
      "ensemble_streams.plain_tensor_and_stream.as_an_output/stream": {
        neso: ["Y=[1] Z=[6]", "Y=[2] Z=[6]"],
        triton: MIXED_STREAMS,
      },
    },
  },
  {
    reason: "Outputs can come from two streams, whose responses are sent separately.",
    cases: {
      "ensemble_streams.two_streams/stream": {
        neso: ["Y=[1]", "Y=[2]", "Z=[1]", "Z=[2]"],
        triton: MIXED_STREAMS,
      },
    },
  },
];
