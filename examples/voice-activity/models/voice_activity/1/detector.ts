// Finds the stretches of 16 kHz audio that are well above the background, whose level it learns as it goes.

const FRAME_SAMPLES = 320;
const FRAME_SECONDS = 0.02;
/** A one-pole high-pass filter at about 130 Hz, against hum and a microphone's offset. */
const POLE = 0.95;
/** Speech has at least eight times the power of the background, which is 9 dB. */
const SPEECH_RATIO = 8;
/** The background is never taken to be quieter than this, so that a whisper of noise is not speech. */
const LEAST_POWER = 30 ** 2;
/** How far the background's level moves towards a frame's: quickly down, and slowly up. */
const FALL = 0.3;
const RISE = 1.01;
/** A pause of fewer frames is part of the speech, and a sound of fewer is a click. */
const PAUSE_FRAMES = 15;
const SHORTEST_FRAMES = 3;

/** Eight zeros are a detector that has heard nothing. */
export type Saved = readonly number[] | Float64Array;

export class Detector {
  /** The start and the end, in seconds, of each stretch that has ended since it was made. */
  readonly segments: number[] = [];
  #lastInput: number;
  #lastOutput: number;
  /** Of the frame that is not yet full. */
  #energy: number;
  #samples: number;
  #frames: number;
  #background: number;
  /** The stretch that is under way, in frames. They are equal if there is none. */
  #from: number;
  #to: number;

  constructor(saved: Saved) {
    [
      this.#lastInput = 0,
      this.#lastOutput = 0,
      this.#energy = 0,
      this.#samples = 0,
      this.#frames = 0,
      this.#background = 0,
      this.#from = 0,
      this.#to = 0,
    ] = saved;
  }

  save(): Saved {
    const filter = [this.#lastInput, this.#lastOutput];
    return [...filter, this.#energy, this.#samples, this.#frames, this.#background, this.#from, this.#to];
  }

  get isSpeaking(): boolean {
    return this.#to - this.#from >= SHORTEST_FRAMES;
  }

  hear(pcm: Int16Array): void {
    for (const sample of pcm) {
      this.#lastOutput = POLE * (this.#lastOutput + sample - this.#lastInput);
      this.#lastInput = sample;
      this.#energy += this.#lastOutput ** 2;
      if (++this.#samples === FRAME_SAMPLES) this.#endFrame();
    }
  }

  endSegment(): void {
    if (this.isSpeaking) this.segments.push(this.#from * FRAME_SECONDS, this.#to * FRAME_SECONDS);
    this.#from = this.#to;
  }

  #endFrame(): void {
    const power = Math.max(LEAST_POWER, this.#energy / FRAME_SAMPLES);
    this.#energy = this.#samples = 0;
    this.#background ||= power;
    if (power > SPEECH_RATIO * this.#background) {
      if (this.#from === this.#to) this.#from = this.#frames;
      this.#to = this.#frames + 1;
    }
    if (++this.#frames - this.#to >= PAUSE_FRAMES) this.endSegment();
    this.#background = Math.min(
      RISE * this.#background,
      this.#background + FALL * (power - this.#background),
    );
  }
}
