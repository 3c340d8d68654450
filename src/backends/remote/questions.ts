// What one worker's model asks of the server beside inference: model control, and its own metrics.
import { invalidArgument } from "../../core/error.js";
import type { CustomMetric, CustomMetricFamily, ModelHost } from "../../core/host.js";
import type { OwnedBytes } from "../../core/owner.js";
import { readTensors } from "../../workers/frames.js";
import type { Question } from "../../workers/protocol.js";

export class Questions {
  readonly #host: ModelHost;
  readonly #families = new Map<number, CustomMetricFamily>();
  readonly #metrics = new Map<number, CustomMetric>();

  constructor(host: ModelHost) {
    this.#host = host;
  }

  /** The payload is only read before the first wait. */
  async answer(question: Question, payload: OwnedBytes): Promise<unknown> {
    switch (question[0]) {
      case "loadModel": {
        const [, name, config, listed] = question;
        const files = readTensors(listed, payload).map(
          ({ name, bytes }) => [name, new Uint8Array(bytes)] as const,
        );
        return this.#host.loadModel(name, { config: config ?? undefined, files: new Map(files) });
      }
      case "unloadModel":
        return this.#host.unloadModel(question[1], question[2]);
      case "isModelReady":
        return this.#host.isModelReady(question[1], question[2]);
      case "createFamily": {
        const [, handle, name, help, kind] = question;
        return void this.#families.set(handle, this.#host.createMetricFamily(name, help, kind));
      }
      case "createMetric": {
        const [, handle, family, labels, buckets] = question;
        return void this.#metrics.set(
          handle,
          known(this.#families, family).createMetric(labels, buckets ?? undefined),
        );
      }
      case "metricValue":
        return known(this.#metrics, question[1]).value;
    }
  }

  updateMetric(handle: number, action: "increment" | "set" | "observe" | "drop", value: number): void {
    if (action !== "drop") {
      this.#metrics.get(handle)?.[action](value);
      return;
    }
    for (const handles of [this.#metrics, this.#families]) {
      handles.get(handle)?.drop();
      handles.delete(handle);
    }
  }

  /** The worker is gone, and so are its metric objects. */
  dropAll(): void {
    for (const handle of [...this.#metrics.keys(), ...this.#families.keys()])
      this.updateMetric(handle, "drop", 0);
  }
}

function known<Item>(handles: ReadonlyMap<number, Item>, handle: number): Item {
  const item = handles.get(handle);
  if (item === undefined) throw invalidArgument("the metric or its family has been deleted");
  return item;
}
