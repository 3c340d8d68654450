import { overBoth, says, statuses } from "./notation.js";

const response = (model, outputs) => ({ model_name: model, model_version: "1", outputs });

const COMPUTE_STAGES = ["queue", "compute_input", "compute_infer", "compute_output"];

/** What one batch of four rows adds to the statistics and the metrics. */
const counted = (successes, rows, others) => ({
  ...Object.fromEntries(COMPUTE_STAGES.map((stage) => [stage, successes])),
  success: successes,
  inference_count: rows,
  execution_count: 1,
  "batches of 4": 1,
  nv_inference_request_success: successes,
  nv_inference_count: rows,
  nv_inference_exec_count: 1,
  ...others,
});

const firstEventFails = (neso, fragment) => ({
  neso: { status: neso, events: [says(null, fragment)] },
  triton: { status: 400, events: [says(null, fragment)] },
});

const MALFORMED = "failed to parse the request JSON buffer";
const NOT_A_STRING = "attempt to access JSON non-string as string";
const NOT_ONE_RESPONSE = "generate expects model to produce exactly 1 response";
const NOT_READY = "Model 'absent' is not ready.";

export const BASICS = [
  {
    reason: "The server gives its own name, unless --id says otherwise.",
    cases: overBoth("descriptions.server_name", () => ({ neso: "neso", triton: "triton" })),
  },
  {
    reason: "Bad JSON is the client's fault, and a 500 invites retries and alerts.",
    cases: {
      "validation.json_body.malformed": statuses(400, 500, MALFORMED),
      "validation.json_body.negative_dim": statuses(
        400,
        500,
        "Unable to parse 'shape': attempt to access JSON non-unsigned-integer as unsigned-integer",
      ),
      "validation.json_body.number_for_string": statuses(400, 500, NOT_A_STRING),
      "validation.json_body.too_little_data": statuses(400, 500, "does not match true shape"),
      "validation.json_body.fraction_for_integer": statuses(400, 500, "Unable to parse 'data'"),
      "generate.refused.malformed": statuses(400, 500, MALFORMED),
      "generate.refused.parameters_not_object": statuses(400, 500, "'parameters'"),
      "generate.refused.numeric_id": statuses(400, 500, NOT_A_STRING),
    },
  },
  {
    reason: "An integer that does not fit its type is refused, not wrapped into another number.",
    cases: {
      "validation.json_body.out_of_range": {
        neso: says(400, "does not fit UINT8"),
        triton: { status: 200, data: [44] },
      },
    },
  },
  {
    reason: "FP16 and BF16 can travel as JSON.",
    cases: {
      "validation.json_body.half_floats": {
        neso: { status: 200, data: [0.5] },
        triton: says(400, "data via JSON is not supported"),
      },
    },
  },
  {
    reason: "A float is written with the fewest digits that read back to the same value of its type.",
    cases: {
      "validation.float_digits": {
        neso: { status: 200, data: [0.1] },
        triton: { status: 200, data: [0.10000000149011612] },
      },
    },
  },
  {
    reason: "An output that is asked for twice is refused, as in later releases of Triton.",
    cases: overBoth("validation.repeated_output", (status) => ({
      neso: says(status(400, "INVALID_ARGUMENT"), "output 'SUM' already exists in request"),
      triton: response("add_sub", { SUM: { datatype: "FP32", shape: [1, 3], values: "[2.0, 4.0, 6.0]" } }),
    })),
  },
  {
    reason: "An output that contradicts the config is an error, unless check_outputs is false.",
    cases: {
      ...overBoth("failures.mistake.wrong_type", (status) => ({
        neso: says(
          status(500, "INTERNAL"),
          "model 'quirky' returned output 'PAIR' with the type FP64, but its config says INT32",
        ),
        triton: response("quirky", { PAIR: { datatype: "FP64", shape: [2], values: "[1.0, 2.0]" } }),
      })),
      ...overBoth("failures.mistake.wrong_shape", (status) => ({
        neso: says(
          status(500, "INTERNAL"),
          "model 'quirky' returned output 'PAIR' with the shape [3], but its config says [2]",
        ),
        triton: response("quirky", { PAIR: { datatype: "INT32", shape: [3], values: "[1, 2, 3]" } }),
      })),
    },
  },
  {
    reason: "A Python response can carry parameters, as in later releases of Triton.",
    cases: {
      "model_api.response_parameters/http": {
        neso: { ...response("quirky", {}), parameters: { reason: "stop", tokens: 3, cached: true } },
        triton: says(500, "incompatible constructor arguments"),
      },
    },
  },
  {
    reason: "A request that a model answers with an error counts as a failure, not as a success.",
    cases: overBoth("batching.counted.one_refused", () => ({
      neso: counted(1, 3, { fail: 1, 'nv_inference_request_failure reason="BACKEND"': 1 }),
      triton: counted(2, 4),
    })),
  },
  {
    reason: "The first-response histogram of later releases of Triton is there, and is on by default.",
    cases: { "batching.has_first_response_histogram": { neso: true, triton: false } },
  },
  {
    reason: "On the generate routes a model's error keeps its own status, as in later releases of Triton.",
    cases: {
      "generate.model_error.INTERNAL": statuses(500, 400, "refused with INTERNAL"),
      "generate.stream.outage_first": firstEventFails(503, "a step failed"),
      "generate.stream.returns_response": firstEventFails(
        500,
        "Python model 'streamer_0' is using the decoupled mode and the execute function must return None.",
      ),
    },
  },
  {
    reason: "When generate gets no response or several, the status says that it failed.",
    cases: {
      "generate.single_from_decoupled.none": statuses(400, 200, NOT_ONE_RESPONSE),
      "generate.single_from_decoupled.many": statuses(400, 200, NOT_ONE_RESPONSE),
    },
  },
  {
    reason: "A text output that is not UTF-8 is an error, since a reply that holds it is not JSON.",
    cases: {
      "generate.not_utf8": {
        neso: { status: 400, has_invalid_bytes: false },
        triton: { status: 200, has_invalid_bytes: true },
      },
    },
  },
  {
    reason:
      "A failed call between models keeps its code, so that the caller can tell what is worth retrying.",
    cases: {
      "calls.blocking.missing_model": statuses("NOT_FOUND", "INTERNAL", NOT_READY),
      "calls.blocking.missing_version": statuses("NOT_FOUND", "INTERNAL", "Model 'add_sub' is not ready."),
      "calls.blocking.invalid_request": statuses(
        "INVALID_ARG",
        "INTERNAL",
        "expected 2 inputs but got 1 inputs",
      ),
      "calls.blocking.callee_error": statuses("UNAVAILABLE", "INTERNAL", "refused with UNAVAILABLE"),
      "calls.blocking.decoupled_callee": statuses("UNSUPPORTED", "INTERNAL", "decoupled"),
      "calls.awaited.callee_error": statuses("UNAVAILABLE", "INTERNAL", "refused with UNAVAILABLE"),
      "calls.streamed_from_missing_model": {
        neso: [says("NOT_FOUND", NOT_READY)],
        triton: [says("INTERNAL", NOT_READY)],
      },
    },
  },
  {
    reason: "Asking to load a model that is absent, or whose config is bad, is not a fault of the server.",
    cases: {
      ...refusedLoad("absent", 404, "NOT_FOUND"),
      ...refusedLoad("spare_misconfigured", 400, "INVALID_ARGUMENT"),
    },
  },
  {
    reason: "Closing the connection cancels a running infer request, as in later releases of Triton.",
    cases: { "cancellation.connection_closed": { neso: "cancelled", triton: "finished" } },
  },
];

/** The server stays ready on both. */
function refusedLoad(model, http, grpc) {
  const fragment = `failed to load '${model}', failed to poll from model repository`;
  return overBoth(`loading.refused.${model}`, (status) => ({
    neso: [says(status(http, grpc), fragment), true],
    triton: [says(status(500, "INTERNAL"), fragment), true],
  }));
}
