import { decodeText } from "./decode-text.js";
import { emptyMessage, type Message, modelConfigType } from "./fields.js";
import { readJsonFormat } from "./json-format.js";
import { errorAt, type Place } from "./location.js";
import { readTextFormat } from "./text-format.js";
import type { ModelConfig } from "./types.js";

export const MAX_CONFIG_BYTES = 1 << 20;

/** What a JSON config is called in messages: the name of the load call's parameter. */
const JSON_NAME = "config";

function checkSize(source: Uint8Array | string, place: Place): void {
  const size = Buffer.byteLength(source);
  if (size > MAX_CONFIG_BYTES) {
    throw errorAt(place, `a config may have at most ${MAX_CONFIG_BYTES} bytes, and this one has ${size}`);
  }
}

// The readers follow the schema that ModelConfig describes.
const asConfig = (message: Message) => message as unknown as ModelConfig;

/** Reads a config.pbtxt. `file` is only for messages. */
export function parseConfigText(source: Uint8Array | string, file: string): ModelConfig {
  checkSize(source, `${file}:1:1`);
  return asConfig(readTextFormat(decodeText(source), file, modelConfigType()));
}

export function parseConfigJson(text: string): ModelConfig {
  checkSize(text, JSON_NAME);
  return asConfig(readJsonFormat(decodeText(text), JSON_NAME, modelConfigType()));
}

export function emptyConfig(): ModelConfig {
  return asConfig(emptyMessage(modelConfigType()));
}
