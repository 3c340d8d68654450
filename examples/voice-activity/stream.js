// Usage: node stream.js [SERVER] [FILE], where FILE holds raw 16-bit mono samples at 16 kHz.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createClient } from "neso/client";
import { RATE, synthesize } from "./audio.js";

const CHUNK = RATE / 10;

function readSamples(file) {
  const bytes = new Uint8Array(readFileSync(file));
  return new Int16Array(bytes.buffer, 0, bytes.length >> 1);
}

const [server = "localhost:8000", file] = process.argv.slice(2);
const BURSTS = [
  [0.5, 1.2],
  [2, 3],
];
const audio = file ? readSamples(file) : synthesize(3, BURSTS);
const client = createClient(server);
const id = randomUUID();

for (let at = 0; at < audio.length; at += CHUNK) {
  const data = audio.subarray(at, at + CHUNK);
  const parameters = { sequence_id: id, sequence_start: at === 0, sequence_end: at + CHUNK >= audio.length };
  const { outputs } = await client.infer(
    "voice_activity",
    { pcm: { data, shape: [1, data.length] } },
    { parameters },
  );
  const times = Array.from(outputs.segments.data, (time) => time.toFixed(2));
  for (let i = 0; i < times.length; i += 2) console.log(`speech from ${times[i]} s to ${times[i + 1]} s`);
}
