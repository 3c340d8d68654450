// `npm run soak`. Progress goes to stderr and the report to stdout.
import { Command } from "commander";
import { ensurePython } from "../scripts/python-environment.js";
import { parseCount, parsePositive } from "./options.js";
import { formatSoakReport } from "./soak/report.js";
import { runSoak, type SoakOptions } from "./soak/run.js";

const options = new Command("npm run soak --")
  .description("Mixes traffic, updates, cancellations and worker kills, and exits with 1 at any fault.")
  .option("--minutes <minutes>", "how long", parsePositive, 10)
  .option("--seed <seed>", "of every choice that the run makes", parseCount, 1)
  .parse()
  .opts<SoakOptions>();

ensurePython();
const result = await runSoak(options);
console.log(formatSoakReport(result, options));
// A request that never ended may still hold its connection.
process.exit(result.ledger.faults.length > 0 ? 1 : 0);
