// Turns a config's `model_warmup` into requests, and says where a sample is at fault.
import { join } from "node:path";
import { configError } from "../config/location.js";
import {
  configTypeOf,
  datatypeOf,
  type ModelConfig,
  type ModelInput,
  type ModelWarmup,
  type WarmupInput,
} from "../config/types.js";
import { controlType } from "../config/validate-sequence.js";
import { countStrings, LENGTH_PREFIX } from "../core/byte-strings.js";
import { type Datatype, ELEMENT_SIZE, INTEGER_RANGE } from "../core/datatype.js";
import { messageOf, quote } from "../core/error.js";
import type { Log } from "../core/log.js";
import { didYouMean } from "../core/suggest.js";
import { createTensor, elementCount, formatShape, shapeFits, type Tensor } from "../core/tensor.js";
import { toTensor } from "../core/values.js";
import { listFolder, readSmallFile } from "../repository/folder.js";
import { type InputPort, type ModelInterface, modelInterface, reshape } from "./interface.js";

/** For one sample's whole batch, and also for the rows of all samples, which stay in memory. */
const MOST_BYTES = 1 << 30;
const REQUEST_OVERHEAD_BYTES = 1024;
const STRING_OVERHEAD_BYTES = 64;
const MOST_RUNS = 100_000;

/** Random elements repeat after this many, so that a large tensor does not hold up the event loop. */
const RANDOM_PERIOD = 16_381;

export interface Sample {
  readonly written: ModelWarmup;
  /** As in "warm-up sample 'name'". */
  readonly subject: string;
  /** One request's, as a backend takes them. Every request of the batch has the same. */
  readonly inputs: readonly Tensor[];
  /** The control and state inputs that it does not list. */
  readonly omitted: readonly string[];
}

/** No sequence batcher stands before a warm-up, so the sample brings what that would have added. */
function sequenceInputs({ sequence_batching }: ModelConfig): ModelInput[] {
  const { control_input: controls = [], state: states = [] } = sequence_batching ?? {};
  return [
    ...controls.flatMap(({ name, control: [first] }) =>
      first ? [{ name, data_type: controlType(first), dims: [1] }] : [],
    ),
    ...states.map(({ input_name, data_type, dims }) => ({ name: input_name, data_type, dims })),
  ].map((tensor) => ({
    ...tensor,
    optional: true,
    format: "FORMAT_NONE",
    allow_ragged_batch: false,
    is_shape_tensor: false,
    is_non_linear_format_io: false,
  }));
}

function zeroData(datatype: Datatype, count: number): Uint8Array {
  return new Uint8Array(count * (ELEMENT_SIZE[datatype] || LENGTH_PREFIX));
}

/** Random bits would make NaNs and indexes out of range, which no real request has. */
function randomData(datatype: Datatype, count: number): Uint8Array {
  if (datatype === "BYTES" || count === 0) return zeroData(datatype, count);
  const below = datatype === "BOOL" ? 2 : INTEGER_RANGE[datatype] && 128;
  const data = Array.from({ length: Math.min(count, RANDOM_PERIOD) }, () =>
    below ? Math.floor(Math.random() * below) : Math.random(),
  );
  return Buffer.alloc(count * ELEMENT_SIZE[datatype], toTensor("", { datatype, data }).bytes);
}

function rowBytes({ data_type, dims }: WarmupInput): number {
  return elementCount(dims) * (ELEMENT_SIZE[datatypeOf(data_type)] || STRING_OVERHEAD_BYTES);
}

function checkElements({ datatype, shape, bytes }: Tensor): void {
  if (datatype === "BOOL" && bytes.some((byte) => byte > 1)) throw new Error("a BOOL is a byte of 0 or 1");
  if (datatype !== "BYTES") return;
  const { count, complete } = countStrings(bytes);
  if (!complete) throw new Error("each string must be a 4-byte little-endian length and then its bytes");
  if (count !== elementCount(shape))
    throw new Error(`it has ${count} strings, and one row needs ${elementCount(shape)}`);
}

class SampleReader {
  readonly #config: ModelConfig;
  readonly #folder: string;
  readonly #log: Log;
  readonly #sequenceInputs: readonly ModelInput[];
  readonly #model: ModelInterface;
  #heldBytes = 0;

  constructor(config: ModelConfig, modelDirectory: string, log: Log) {
    this.#config = config;
    this.#folder = join(modelDirectory, "warmup");
    this.#log = log;
    this.#sequenceInputs = sequenceInputs(config);
    this.#model = modelInterface({ ...config, input: [...config.input, ...this.#sequenceInputs] });
  }

  async read(written: ModelWarmup, subject: string): Promise<Sample> {
    this.#checkCounts(written, subject);
    this.#checkNames(written, subject);
    const listed = [...this.#model.inputs.values()].flatMap((port) => {
      const input = written.inputs[port.name];
      return input ? [{ port, input, about: `input ${quote(port.name)} of ${subject}` }] : [];
    });
    for (const { port, input, about } of listed) this.#checkInput(input, port, about);
    let row = listed.reduce((sum, { input }) => sum + rowBytes(input), 0);
    this.#checkSize(written, subject, row);

    const inputs: Tensor[] = [];
    for (const { port, input, about } of listed) {
      const tensor = await this.#makeTensor(input, port, about);
      // Only the file knows how long its strings are.
      if (port.datatype === "BYTES") row += tensor.bytes.length;
      this.#checkSize(written, subject, row);
      inputs.push(port.backendShape ? reshape(tensor, port.shape, port.backendShape) : tensor);
    }
    this.#heldBytes += row;
    const omitted = this.#sequenceInputs.map(({ name }) => name).filter((name) => !written.inputs[name]);
    return { written, subject, inputs, omitted };
  }

  #checkCounts(written: ModelWarmup, subject: string): void {
    const { max_batch_size: limit } = this.#config;
    if (written.batch_size > Math.max(1, limit)) {
      const fault = limit === 0 ? "the model does not batch; write 1" : `max_batch_size is ${limit}`;
      throw configError(
        written,
        "batch_size",
        `${subject} has batch_size ${written.batch_size}, but ${fault}`,
      );
    }
    if (written.count > MOST_RUNS) {
      throw configError(written, "count", `${subject} has count ${written.count}; the most is ${MOST_RUNS}`);
    }
  }

  #checkNames(written: ModelWarmup, subject: string): void {
    const ports = this.#model.inputs;
    const stray = Object.keys(written.inputs).find((name) => !ports.has(name));
    const missing = [...ports.values()].filter(({ name, optional }) => !optional && !written.inputs[name]);
    if (stray !== undefined) {
      const hint = this.#config.batch_input.some(({ target_name }) => target_name.includes(stray))
        ? " that a request brings: the server makes each batch_input"
        : didYouMean(stray, ports.keys()) || `; the model has ${[...ports.keys()].map(quote).join(", ")}`;
      const fault = configError(
        written.inputs,
        stray,
        `${subject} lists ${quote(stray)}, which is not an input${hint}`,
      );
      if (missing.length > 0) throw fault;
      // Triton loads such a model, and the sample runs as well without it.
      this.#log.warn(fault.message);
    }
    if (missing.length > 0) {
      const names = missing.map(({ name }) => quote(name)).join(", ");
      throw configError(written, undefined, `${subject} leaves out the required input ${names}`);
    }
  }

  #checkInput(input: WarmupInput, port: InputPort, about: string): void {
    const { data_type, dims } = input;
    const expected = configTypeOf(port.datatype);
    if (data_type !== expected) {
      const fault = data_type === "TYPE_INVALID" ? "has no data_type" : `is ${data_type}`;
      throw configError(input, "data_type", `${about} ${fault}; write data_type: ${expected}`);
    }
    const batched = this.#model.maxBatchSize > 0;
    const pattern = port.shape.slice(batched ? 1 : 0);
    if (dims.some((dim) => dim < 0)) {
      throw configError(input, "dims", `${about} has dims ${formatShape(dims)}; a sample needs actual sizes`);
    }
    if (!shapeFits(dims, pattern)) {
      const hint = batched && shapeFits(dims, port.shape) ? "; dims leave out the batch dimension" : "";
      const fault = `has dims ${formatShape(dims)}, but the model takes ${formatShape(pattern)}`;
      throw configError(input, "dims", `${about} ${fault}${hint}`);
    }
    if ((input.zero_data ?? input.random_data ?? input.input_data_file) === undefined) {
      const fix = 'add zero_data: true, random_data: true or input_data_file: "..."';
      throw configError(input, undefined, `${about} has no data; ${fix}`);
    }
  }

  #checkSize(written: ModelWarmup, subject: string, row: number): void {
    const batch = written.batch_size * (row + REQUEST_OVERHEAD_BYTES);
    const held = this.#heldBytes + row;
    if (batch <= MOST_BYTES && held <= MOST_BYTES) return;
    const need = batch > MOST_BYTES ? `needs ${batch} bytes` : `and those before it need ${held} bytes`;
    throw configError(written, undefined, `${subject} ${need}, and the limit is ${MOST_BYTES}`);
  }

  async #makeTensor(input: WarmupInput, { name, datatype }: InputPort, about: string): Promise<Tensor> {
    const shape = this.#model.maxBatchSize > 0 ? [1, ...input.dims] : input.dims;
    const file = input.input_data_file;
    if (file === undefined) {
      const make = input.random_data === undefined ? zeroData : randomData;
      return createTensor(name, datatype, shape, make(datatype, elementCount(shape)));
    }
    const needed = datatype === "BYTES" ? undefined : rowBytes(input);
    try {
      const tensor = createTensor(name, datatype, shape, await this.#readRow(file, needed));
      checkElements(tensor);
      return tensor;
    } catch (cause) {
      const message = `${about} cannot come from ${quote(`warmup/${file}`)}: ${messageOf(cause)}`;
      throw configError(input, "input_data_file", message);
    }
  }

  async #readRow(file: string, needed: number | undefined): Promise<Uint8Array> {
    const bytes = await readSmallFile(join(this.#folder, file), MOST_BYTES - this.#heldBytes);
    if (bytes === undefined) {
      const beside = await listFolder(this.#folder).catch(() => undefined);
      throw new Error(`there is no such file${didYouMean(file, beside?.files ?? [])}`);
    }
    if (needed === undefined || bytes.length === needed) return bytes;
    if (bytes.length < needed) throw new Error(`it has ${bytes.length} bytes, and one row needs ${needed}`);
    this.#log.warn(
      `model '${this.#model.name}' uses only the first ${needed} of the ${bytes.length} bytes in ` +
        `${quote(`warmup/${file}`)}: a warm-up file holds one row`,
    );
    return new Uint8Array(bytes.subarray(0, needed));
  }
}

export async function readSamples(config: ModelConfig, modelDirectory: string, log: Log): Promise<Sample[]> {
  const reader = new SampleReader(config, modelDirectory, log);
  const samples: Sample[] = [];
  for (const [index, written] of config.model_warmup.entries()) {
    const subject = `warm-up sample ${written.name === "" ? index + 1 : quote(written.name)}`;
    if (written.batch_size > 0) samples.push(await reader.read(written, subject));
    else log.warn(`model '${config.name}' skips ${subject}, whose batch_size is 0; write 1 to run it`);
  }
  return samples;
}
