export const RATE = 16_000;

/** Hiss and hum, with a vowel-like buzz during each `[from, to]` of `bursts`. Times are in seconds. */
export function synthesize(seconds, bursts) {
  const wave = (hertz, time) => Math.sin(2 * Math.PI * hertz * time);
  let noise = 1;
  return Int16Array.from({ length: seconds * RATE }, (_, index) => {
    const time = index / RATE;
    noise = (noise * 48_271) % 2_147_483_647;
    const voiced = bursts.some(([from, to]) => time >= from && time < to);
    const voice = voiced ? 3000 * wave(220, time) + 2000 * wave(660, time) + 900 * wave(1100, time) : 0;
    return voice + 300 * wave(50, time) + (noise % 400) - 200;
  });
}
