import { isUtf8 } from "node:buffer";

// Bytes 0x80 to 0x9f in Windows-1252; the rest are Latin-1's. Some Node releases decode these wrongly.
const WINDOWS_1252 = "€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ";

/** `line` holds one character for each byte. */
function decodeLine(line: string): string {
  const bytes = Buffer.from(line, "latin1");
  if (isUtf8(bytes)) return bytes.toString("utf8");
  return line.replace(/[\x80-\x9f]/g, (byte) => WINDOWS_1252[byte.charCodeAt(0) - 0x80]!);
}

function decodeBytes(source: Uint8Array): string {
  const bytes = Buffer.from(source.buffer, source.byteOffset, source.length);
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return bytes.toString("utf16le");
  if (bytes[0] === 0xfe && bytes[1] === 0xff) {
    const wholeUnits = bytes.subarray(0, bytes.length - (bytes.length % 2));
    return Buffer.from(wholeUnits).swap16().toString("utf16le");
  }
  if (isUtf8(bytes)) return bytes.toString("utf8");
  // Line by line, so that one line from an old editor does not garble the accents of the others.
  return bytes
    .toString("latin1")
    .replace(/^\xef\xbb\xbf/, "")
    .replace(/[^\r\n]+/g, decodeLine);
}

/** A text file as any editor saves it, without its byte-order mark and with `\n` ending each line. */
export function decodeText(source: Uint8Array | string): string {
  const text = typeof source === "string" ? source : decodeBytes(source);
  return text.replace(/^\ufeff/, "").replace(/\r\n?/g, "\n");
}
