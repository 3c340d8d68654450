import { says } from "./notation.js";

const FULL_QUEUE = says(503, "Exceeds maximum queue size");

export const SCHEDULING = [
  {
    reason: "A request of another shape is passed over, and does not end the batch.",
    cases: {
      "queues.batches.another_shape": { neso: [["a", "b"], ["wide"]], triton: [["a"], ["wide"], ["b"]] },
    },
  },
  {
    reason: "A request's timeout applies even where the policy has no default.",
    cases: {
      "queues.timeout_without_default": { neso: says(503, "Request timeout expired"), triton: [[2]] },
    },
  },
  {
    reason: "A refusal by a full queue is counted, so that overload shows in the metrics.",
    cases: {
      "queues.failures_counted.full": {
        neso: [FULL_QUEUE, { fail: 1, 'nv_inference_request_failure reason="REJECTED"': 1 }],
        triton: [FULL_QUEUE, {}],
      },
    },
  },
  {
    reason: "A sequence id that its control cannot hold is refused, as in later releases of Triton.",
    cases: { "sequences.id_of_the_wrong_type": { neso: says(400, "CORRID"), triton: [[2]] } },
  },
  {
    reason: "A Python model's CORRID control can hold a string of any length, and not only of 128 bytes.",
    cases: {
      "sequences.short_name_in_a_control": {
        neso: [2],
        triton: says(400, "unexpected number of string elements"),
      },
    },
  },
  {
    reason: "A model that is called borrows its caller's resources.",
    cases: { "rate_limiter.call_that_needs_the_same_resource": { neso: [8], triton: "hangs" } },
  },
  {
    reason: "Giving one resource a size does not leave the others empty.",
    cases: {
      "resource_sizes.resource_that_no_flag_names": { neso: "loaded", triton: says(400, "is limited to 0") },
    },
  },
];
