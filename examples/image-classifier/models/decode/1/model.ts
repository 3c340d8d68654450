// JPEG files in, the pixels that an ImageNet classifier takes out.
import { defineModel, NesoError } from "neso/model";
import sharp from "sharp";

const SIDE = 224;
/** The short side before the centre is cut out: these weights were evaluated on the middle 95%. */
const RESIZED = 235;
const MEAN = [0.485, 0.456, 0.406];
const DEVIATION = [0.229, 0.224, 0.225];
/** A small file can claim a picture that fills the memory. */
const MOST_PIXELS = 64_000_000;
const PLANE = SIDE * SIDE;

// sharp reads many formats, SVG among them, and no client should reach the ones that are not needed.
sharp.block({ operation: ["VipsForeignLoad"] });
sharp.unblock({ operation: ["VipsForeignLoadJpegBuffer"] });
sharp.cache(false);

/** Interleaved RGB bytes of the central square, the right way up. */
async function centreOf(jpeg: Uint8Array): Promise<Uint8Array> {
  const margin = (RESIZED - SIDE) >> 1;
  try {
    return await sharp(jpeg, { limitInputPixels: MOST_PIXELS, autoOrient: true })
      .resize(RESIZED, RESIZED, { fit: "cover", kernel: "cubic", fastShrinkOnLoad: false })
      .extract({ left: margin, top: margin, width: SIDE, height: SIDE })
      .toColourspace("srgb")
      .raw()
      .toBuffer();
  } catch (error) {
    throw new NesoError("invalid_argument", `cannot decode the image as a JPEG: ${(error as Error).message}`);
  }
}

export default defineModel({
  inputs: { jpeg: { datatype: "BYTES", dims: [1] } },
  outputs: { pixels: { datatype: "FP32", dims: [3, SIDE, SIDE] } },
  maxBatchSize: 8,

  // The requests of a batch decode at the same time, and a bad file fails only its own.
  async execute({ inputs }) {
    const images = await Promise.all(inputs.jpeg.data.map(centreOf));
    const pixels = new Float32Array(images.length * 3 * PLANE);
    for (const [row, rgb] of images.entries()) {
      for (let channel = 0; channel < 3; channel++) {
        const plane = pixels.subarray((row * 3 + channel) * PLANE);
        for (let i = 0; i < PLANE; i++)
          plane[i] = (rgb[i * 3 + channel]! / 255 - MEAN[channel]!) / DEVIATION[channel]!;
      }
    }
    return { pixels };
  },
});
