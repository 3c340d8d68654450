// `npm run bench:overload`. Progress goes to stderr and the report to stdout.
import { Command, Option } from "commander";
import { ensurePython } from "../scripts/python-environment.js";
import { reserveDescriptors } from "../src/platform/descriptor-table.js";
import { putHelpersBehindTheLoop } from "../src/platform/short-pauses.js";
import type { Layout } from "./models.js";
import { parseCount, parseLayout, parsePositive } from "./options.js";
import { measureOverload, type OverloadOptions, PROTOCOLS, type ProtocolResult } from "./overload/measure.js";
import { installModel } from "./overload/model.js";
import { startProbedServer } from "./overload/probed-server.js";
import { formatOverloadReport, listMisses } from "./overload/report.js";

// The model gets one core. On two, that leaves the other to the server's event loop and the generator.
const ONE_CORE: Layout = { instances: 1, threads: 1 };

const options = new Command("npm run bench:overload --")
  .description("Offers a model many times what it can serve, and exits with 1 if Neso misses a target.")
  .addOption(new Option("--protocol <protocol>", "only this one").choices(PROTOCOLS))
  .option("--rounds <count>", "pairs of a peak and an overload", parseCount, 9)
  .option("--seconds <seconds>", "of overload in a round", parseCount, 10)
  .option("--capacity <rate>", "requests a second that the model is sized to serve", parsePositive, 300)
  .option("--factor <factor>", "the load offered, over the peak", parsePositive, 10)
  .option("--timeout <seconds>", "after which a client hangs up", parsePositive, 10)
  .option("--seed <seed>", "of the Poisson arrivals", parseCount, 1)
  .addOption(
    new Option("--layout <layout>", "instances x threads").argParser(parseLayout).default(ONE_CORE, "1x1"),
  )
  .parse()
  .opts<OverloadOptions>();

ensurePython();
await reserveDescriptors();
// Or the generator's compiler and collector would be four more threads that take the server's core.
putHelpersBehindTheLoop();
const model = await installModel(options.layout, options.capacity);
const results: ProtocolResult[] = [];
for (const protocol of options.protocol ? [options.protocol] : PROTOCOLS) {
  results.push(await measureOverload(protocol, await startProbedServer(model.repository), model, options));
}
console.log(formatOverloadReport(results, options));
process.exitCode = results.flatMap(listMisses).length > 0 ? 1 : 0;
