import { rows, says, statuses } from "./notation.js";

const REFUSED = statuses(400, 500, "");
const refusedAnd = (rest) => ({ neso: [says(400, ""), rest], triton: [says(500, ""), rest] });

export const LIFECYCLE = [
  {
    reason: "Asking to load a model whose config is bad is not a fault of the server.",
    cases: {
      ...rows(
        "queues.refused",
        ["default_level_too_high", "policy_for_no_level", "ordered_priorities", "ordered_delay"],
        REFUSED,
      ),
      ...rows("cache.refused", ["sequences", "decoupled"], REFUSED),
      ...rows(
        "ensemble_faults.refused",
        [
          "no_steps",
          "no_producer",
          "two_producers",
          "unused_input",
          "unused_tensor",
          "output_never_made",
          "cycle",
          "instance_group",
          "warm_up",
        ],
        refusedAnd(false),
      ),
      "lifecycle.name_in_two_repositories": refusedAnd([
        { state: "UNAVAILABLE", reason: "model appears in two or more repositories" },
      ]),
    },
  },
  {
    reason: "An unknown model is not found, whether or not there are namespaces.",
    cases: { "namespacing.unknown_name": statuses(404, 400, "'absent'") },
  },
  {
    reason: "Python's cached bytecode is not a change to a model.",
    cases: { "lifecycle.restarts_after_touching.bytecode": { neso: 0, triton: 1 } },
  },
];
