import { defineModel } from "neso/model";
import { Detector } from "./detector.js";

export default defineModel({
  inputs: {
    pcm: { datatype: "INT16", dims: [-1] },
    // config.pbtxt makes this and `detector_out` a state, so clients see neither.
    detector_in: { datatype: "FP64", dims: [8] },
  },
  outputs: {
    speaking: { datatype: "BOOL", dims: [1] },
    segments: { datatype: "FP64", dims: [-1, 2] },
    detector_out: { datatype: "FP64", dims: [8] },
  },
  execute({ inputs, sequence }) {
    const detector = new Detector(inputs.detector_in.data);
    detector.hear(inputs.pcm.data);
    if (sequence.end) detector.endSegment();
    return { speaking: detector.isSpeaking, segments: detector.segments, detector_out: detector.save() };
  },
});
