import { elementCount } from "../core/tensor.js";
import type { ModelMetadata } from "../index.js";

/** A line with more values than this would be of no use on a terminal. */
const MOST_VALUES = 128;

const PLACEHOLDERS: Readonly<Record<string, string | boolean>> = { BYTES: "text", BOOL: false };

export function shellQuote(text: string): string {
  return /^[\w%+,./:=@-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

/** A command that works as it is printed: an inference on zeros if that is short, or else the metadata. */
export function curlExample(address: string, { name, inputs }: ModelMetadata): string {
  const reachable = address.replace(/^0\.0\.0\.0:/, "127.0.0.1:").replace(/^\[::\]:/, "[::1]:");
  const url = `http://${reachable}/v2/models/${encodeURIComponent(name)}`;
  const shapes = inputs.map(({ shape }) => shape.map((dim) => (dim === -1 ? 1 : dim)));
  // An image model would refuse the one pixel that its variable height and width would get.
  const guessable = inputs.every(({ shape }) => !shape.slice(2).includes(-1));
  if (!guessable || shapes.reduce((total, shape) => total + elementCount(shape), 0) > MOST_VALUES) {
    return `curl ${shellQuote(url)}`;
  }
  const body = inputs.map(({ name, datatype }, index) => {
    const shape = shapes[index]!;
    return { name, datatype, shape, data: new Array(elementCount(shape)).fill(PLACEHOLDERS[datatype] ?? 0) };
  });
  return `curl ${shellQuote(`${url}/infer`)} -d ${shellQuote(JSON.stringify({ inputs: body }))}`;
}
