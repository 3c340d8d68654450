import { overBoth, rows, says, statuses } from "./notation.js";

const FAILED = says(503, "told to fail");

const clientsFault = (name, fragment) =>
  overBoth(name, (status) => statuses(status(400, "INVALID_ARGUMENT"), status(500, "INTERNAL"), fragment));

export const EXTENSIONS = [
  {
    reason:
      "The cache's key has all that can change an answer: shapes, parameters and requested outputs too.",
    cases: {
      ...rows("cache.executions_of_a_pair", ["other_shape", "other_parameters"], { neso: 2, triton: 1 }),
      "cache.other_outputs.more/http": { neso: ["Y", "Z"], triton: ["Y"] },
      "cache.other_outputs.fewer/http": { neso: ["Y"], triton: ["Y", "Z"] },
    },
  },
  {
    reason: "An error is not cached, and so does not come back as a success with no outputs.",
    cases: { "cache.errors_are_not_kept/http": { neso: [FAILED, FAILED], triton: [FAILED, {}] } },
  },
  {
    reason: "A model that has changed does not give its predecessor's cached answers.",
    cases: { "cache.after_a_reload": { neso: [[2], [3]], triton: [[2], [2]] } },
  },
  {
    reason: "A region's offset counts once, and need not be a whole number of pages.",
    cases: {
      "shared_memory.region_with_an_offset.whole_page/http": { neso: "[2048, 2050]", triton: "[4096, 4098]" },
      "shared_memory.region_with_an_offset.inside_a_page/http": {
        neso: "[8, 10]",
        triton: says(400, "failed to register"),
      },
    },
  },
  {
    reason: "Shared memory that is absent or too small is the client's fault.",
    cases: {
      ...clientsFault("shared_memory.refused.small_output", "should be at least 8 bytes to hold the results"),
      ...clientsFault("shared_memory.absent_object", "Unable to open shared memory"),
    },
  },
  {
    reason: "A region in use can be unregistered, and goes afterwards, as in later releases of Triton.",
    cases: {
      "shared_memory.unregistered_while_in_use/http": {
        neso: [null, 200, [0, 2]],
        triton: [says(500, "currently in use"), 200, [0, 2]],
      },
    },
  },
];
