import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { synthesize } from "../../examples/voice-activity/audio.js";
import { ROOT } from "../../scripts/python-environment.js";
import { serve } from "../repository/support.js";

const EXAMPLE = join(ROOT, "examples/voice-activity");
const start = () => serve({ modelRepository: join(EXAMPLE, "models") });

test("streams that run together each find their own speech, however the audio is cut", async () => {
  const server = await start();
  let lastId = 0;
  async function segments(audio, chunk) {
    const id = ++lastId;
    const replies = [];
    for (let at = 0; at < audio.length; at += chunk) {
      const data = audio.subarray(at, at + chunk);
      const parameters = {
        sequence_id: id,
        sequence_start: at === 0,
        sequence_end: at + chunk >= audio.length,
      };
      replies.push(
        server.infer("voice_activity", { pcm: { data, shape: [1, data.length] } }, { parameters }),
      );
    }
    return (await Promise.all(replies)).flatMap(({ outputs }) => [...outputs.segments.data]);
  }
  const pairs = (times) => times.flatMap((time, i) => (i % 2 ? [] : [[time, times[i + 1]]]));
  const cases = [
    { sounds: [], speech: [] },
    { sounds: [0.4, 1, 1.6, 2.2], speech: [0.4, 1, 1.6, 2.2] },
    // A click, and then speech with a short pause that lasts until the end.
    { sounds: [0.5, 0.51, 1.5, 2, 2.1, 3], speech: [1.5, 3] },
  ];
  const checks = cases.map(async ({ sounds, speech }) => {
    const audio = synthesize(3, pairs(sounds));
    const [whole, ...cut] = await Promise.all([audio.length, 1600, 777].map((size) => segments(audio, size)));
    expect(whole).toEqual(speech.map((time) => expect.closeTo(time, 1)));
    expect(cut).toEqual([whole, whole]);
  });
  await Promise.all(checks);
});

test("the client prints what the README shows", async () => {
  const { http } = await (await start()).listen();
  const { stdout } = await promisify(execFile)(process.execPath, [join(EXAMPLE, "stream.js"), http]);
  expect(readFileSync(join(EXAMPLE, "README.md"), "utf8")).toContain(`\`\`\`text\n${stdout}\`\`\``);
});
