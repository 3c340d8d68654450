// InferTensorContents, the typed alternative to raw bytes, read straight into a tensor's layout.
import { LENGTH_PREFIX, writeLengthPrefix } from "../../core/byte-strings.js";
import { type Datatype, ELEMENT_SIZE, INTEGER_RANGE } from "../../core/datatype.js";
import { invalidArgument } from "../../core/error.js";
import { DELIMITED, FIXED32, FIXED64, malformed, ProtoReader, VARINT } from "./reader.js";

const FIELD_NAMES = ["", "bool", "int", "int64", "uint", "uint64", "fp32", "fp64", "bytes"];

const FIELD_OF: Partial<Record<Datatype, number>> = {
  BOOL: 1,
  INT8: 2,
  INT16: 2,
  INT32: 2,
  INT64: 3,
  UINT8: 4,
  UINT16: 4,
  UINT32: 4,
  UINT64: 5,
  FP32: 6,
  FP64: 7,
  BYTES: 8,
};

/** Visits each stretch of values: a packed list, one value sent by itself, or one BYTES element. */
function forEachRun(
  contents: ProtoReader,
  datatype: Datatype,
  where: string,
  visit: (run: ProtoReader) => void,
): void {
  const field = FIELD_OF[datatype];
  const lone = datatype === "FP32" ? FIXED32 : datatype === "FP64" ? FIXED64 : VARINT;
  for (const reader = new ProtoReader(contents.buffer, contents.at, contents.end); reader.more; ) {
    const fieldTag = reader.uint();
    const [number, wireType, start] = [fieldTag >>> 3, fieldTag & 7, reader.at];
    if (number === field && wireType === DELIMITED) {
      visit(reader.nested());
      continue;
    }
    reader.skip(fieldTag);
    if (number === field && wireType === lone && datatype !== "BYTES") {
      visit(new ProtoReader(reader.buffer, start, reader.at));
    } else if (FIELD_NAMES[number]) {
      const proper = field ? `${FIELD_NAMES[field]}_contents` : "raw_input_contents";
      throw invalidArgument(
        `${where} is ${datatype}, which goes in ${proper}, not ${FIELD_NAMES[number]}_contents`,
      );
    }
  }
}

function decodedSize({ buffer, at, end }: ProtoReader, datatype: Datatype): number {
  if (datatype === "BYTES") return LENGTH_PREFIX + end - at;
  if (datatype === "FP32" || datatype === "FP64") {
    if ((end - at) % ELEMENT_SIZE[datatype] !== 0) throw malformed("a list ends inside a number");
    return end - at;
  }
  let values = 0;
  for (let i = at; i < end; i++) if (buffer[i]! < 0x80) values++;
  return values * ELEMENT_SIZE[datatype];
}

function writeIntegers(
  run: ProtoReader,
  datatype: Datatype,
  where: string,
  into: Buffer,
  start: number,
): number {
  const size = ELEMENT_SIZE[datatype];
  const signed = datatype.startsWith("INT");
  const [least, most] = (INTEGER_RANGE[datatype] ?? [0n, 1n]).map(Number) as [number, number];
  let at = start;
  for (; run.more; at += size) {
    const from = run.at;
    let value = run.uint();
    if (size === 8) {
      // Most values are small, and a bigint for each would hold up the event loop.
      if (value < 2 ** 32) {
        into.writeUInt32LE(0, into.writeUInt32LE(value, at));
      } else {
        run.at = from;
        into.writeBigUInt64LE(run.uint64(), at);
      }
      continue;
    }
    if (signed && value > most) {
      // A negative int32 is sent as ten bytes, or by some encoders as five.
      run.at = from;
      value = Number(value < 2 ** 32 ? BigInt.asIntN(32, run.uint64()) : run.int64());
    }
    if (value < least || value > most) {
      throw invalidArgument(
        `element ${at / size} of ${where} is ${value}, which does not fit ${datatype} (${least} to ${most})`,
      );
    }
    if (signed) into.writeIntLE(value, at, size);
    else into.writeUIntLE(value, at, size);
  }
  return at;
}

/** Protobuf joins the pieces of a message that is given twice. `where` names the input and the model. */
export function readTypedContents(
  pieces: readonly ProtoReader[],
  datatype: Datatype,
  where: string,
  limit: number,
): Buffer {
  const forEach = (visit: (run: ProtoReader) => void) => {
    for (const contents of pieces) forEachRun(contents, datatype, where, visit);
  };
  let size = 0;
  forEach((run) => {
    size += decodedSize(run, datatype);
  });
  if (size > limit) {
    throw invalidArgument(
      `${where} takes ${size} bytes, which exceeds the maximum allowed value of ${limit}`,
    );
  }
  const bytes = Buffer.allocUnsafe(size);
  let at = 0;
  forEach((run) => {
    if (datatype === "BYTES") {
      writeLengthPrefix(bytes, at, run.end - run.at);
      at += LENGTH_PREFIX;
    }
    if (datatype === "BYTES" || datatype === "FP32" || datatype === "FP64") {
      at += run.buffer.copy(bytes, at, run.at, run.end);
    } else {
      at = writeIntegers(run, datatype, where, bytes, at);
    }
  });
  return bytes;
}
