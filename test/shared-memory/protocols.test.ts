import { statSync, truncateSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { inferMessage } from "../support/grpc.js";
import { call, infer, pending } from "../support/http.js";
import { runPython } from "../support/python.js";
import { eventually, useGrpc, useServer } from "../support/shared-server.js";
import { bytesOf, int32Input, int32s, pattern, times } from "../support/tensors.js";
import { at, createObject, createRegion, forGrpc, freshKey, regionCall, sharedInput } from "./support.js";

const containing = (text) => expect.stringContaining(text);
/** Elements enough to be copied off the event loop, in more than one call. */
const LARGE = 5 << 20;
const QUEUE_BYTES = 64 << 20;
const GRPC_STATUS = { 400: "INVALID_ARGUMENT", 404: "NOT_FOUND", 501: "UNIMPLEMENTED" };

function useWays(server, grpc) {
  const message = (inputs, outputs) =>
    inferMessage("echo_INT32", inputs.map(forGrpc), { outputs: outputs.map(forGrpc) });
  const stream = (...messages) =>
    messages
      .reduce((open, next) => open.send(next), grpc.open("ModelStreamInfer"))
      .end()
      .result();
  async function expectRefusal(inputs, outputs, status, fragment) {
    const error = containing(fragment);
    expect(await infer(server, "echo_INT32", inputs, { outputs })).toMatchObject({ status, json: { error } });
    expect(await grpc.call("ModelInfer", message(inputs, outputs))).toMatchObject({
      status: GRPC_STATUS[status],
      error,
    });
    expect(await stream(message(inputs, outputs), message([int32Input([1])], []))).toMatchObject({
      status: "OK",
      messages: [{ error_message: error }, { infer_response: { model_name: "echo_INT32" } }],
    });
  }
  return { message, stream, expectRefusal };
}

describe("with --allow-client-shm", () => {
  const server = useServer(["--allow-client-shm=true", `--max-queue-bytes=${QUEUE_BYTES}`]);
  const grpc = useGrpc(server);
  const { message, stream, expectRefusal } = useWays(server, grpc);
  const out = (parameters) => [{ name: "OUT", parameters }];

  test("the stock Python client works over HTTP, gRPC and a stream", async () => {
    const seen = { registered: ["data"], sum: [[6, 9]], difference: [[4, 5]], words: ["piña", ""], left: [] };
    const args = [server.http, server.grpc, freshKey().key.slice(1)];
    expect(await runPython("shared_memory_clients.py", null, args)).toEqual({
      http: seen,
      grpc: seen,
      stream: seen,
    });
  });

  test("both protocols see the same regions", async () => {
    const { key } = createObject(Buffer.alloc(64));
    const [first, second] = [
      { name: "first", key, offset: 8, byte_size: 56 },
      { name: "second", key, offset: 1, byte_size: 2 },
    ];
    await regionCall(server, "", "unregister");
    expect(await regionCall(server, "first", "register", first)).toMatchObject({ status: 200 });
    expect(await grpc.call("SystemSharedMemoryRegister", second)).toMatchObject({ status: "OK" });
    expect((await regionCall(server, "", "status")).json).toEqual([first, second]);
    expect((await grpc.call("SystemSharedMemoryStatus", { name: "first" })).reply).toEqual({
      regions: { first },
    });
    expect(await regionCall(server, "second", "register", second)).toMatchObject({
      status: 400,
      json: { error: "shared memory region 'second' already in manager" },
    });
    for (const name of ["first", "absent"]) {
      expect(await grpc.call("SystemSharedMemoryUnregister", { name })).toMatchObject({ status: "OK" });
    }
    expect(await regionCall(server, "first", "status")).toMatchObject({
      status: 404,
      json: { error: "Unable to find system shared memory region: 'first'" },
    });
  });

  test("a registration is checked", async () => {
    const { key } = createObject(Buffer.alloc(64));
    const tooLarge = "failed to register shared memory region 'r': invalid args";
    for (const [body, fragment] of [
      [{ key, byte_size: 65 }, tooLarge],
      [{ key, byte_size: 1, offset: 64 }, tooLarge],
      [{ key, byte_size: 0, offset: 2 ** 64 }, tooLarge],
      [{ key, byte_size: 8, offset: -8 }, "'offset' as an unsigned integer"],
      [{ key }, "'byte_size' as an unsigned integer"],
      [{ byte_size: 8 }, "'key' as a string"],
    ]) {
      const refused = { status: 400, json: { error: containing(fragment) } };
      expect(await regionCall(server, "r", "register", body)).toMatchObject(refused);
    }
    const wrapping = { name: "r", key, offset: "18446744073709551608", byte_size: 16 };
    expect((await grpc.call("SystemSharedMemoryRegister", wrapping)).error).toContain(tooLarge);
    expect((await grpc.call("SystemSharedMemoryRegister", { key, byte_size: 8 })).error).toContain(
      "a name has",
    );
  });

  test("every place in a request is checked, and nothing is written outside one", async () => {
    const { name, read } = await createRegion(server, Buffer.alloc(16));
    for (const [parameters, status, fragment] of [
      [at("absent", 8), 404, "Unable to find shared memory region: 'absent'"],
      [at(name, 8, 16), 400, "Invalid offset for shared memory region"],
      [at(name, 8, 9), 400, "Invalid offset + byte size for shared memory region"],
      [at(name, 2 ** 62, 8), 400, "Invalid offset + byte size for shared memory region"],
      [at(name, 8, -8), 400, "'shared_memory_offset' must be an unsigned integer"],
      [at(name, "8"), 400, "'shared_memory_byte_size' must be an unsigned integer"],
      [at(name, undefined), 400, "needs 'shared_memory_byte_size'"],
      [at(undefined, 8), 400, "needs 'shared_memory_region'"],
      [at(5, 8), 400, "must be a string"],
    ]) {
      await expectRefusal([sharedInput(2, parameters)], [], status, fragment);
      await expectRefusal([int32Input([1, 2])], out(parameters), status, fragment);
    }
    await expectRefusal([sharedInput(2, at(name, 12))], [], 400, "Expected 8, got 12");
    await expectRefusal(
      [int32Input([1, 2])],
      out(at(name, 7)),
      400,
      "should be at least 8 bytes to hold the results",
    );
    await expectRefusal(
      [int32Input([1, 2])],
      out({ ...at(name, 16), classification: 1 }),
      400,
      "can't set both",
    );
    const both = { ...sharedInput(1, at(name, 4)), data: [1], contents: { int_contents: [1] } };
    await expectRefusal([both], [], 400, "'shared_memory_region'");
    expect(read()).toEqual(Buffer.alloc(16));
    // No refused request still holds it.
    await regionCall(server, name, "unregister");
    expect((await regionCall(server, name, "status")).status).toBe(404);
  });

  test.each([3, LARGE])("%i elements go in and out, and the reply has no data", async (length) => {
    const size = length * 4;
    const values = bytesOf(pattern(length, 1));
    const { name, read } = await createRegion(
      server,
      Buffer.concat([Buffer.of(9), values, Buffer.alloc(size * 3)]),
    );
    const inputs = [sharedInput(length, at(name, size, 1))];
    const outputs = (slot) => out(at(name, size, 1 + size * slot));
    const described = [{ name: "OUT", datatype: "INT32", shape: [1, length] }];
    expect((await infer(server, "echo_INT32", inputs, { outputs: outputs(1) })).json.outputs).toEqual(
      described,
    );
    const empty = { outputs: described, raw_output_contents: [Buffer.alloc(0)] };
    expect((await grpc.call("ModelInfer", message(inputs, outputs(2)))).reply).toMatchObject(empty);
    expect((await stream(message(inputs, outputs(3)))).reply.infer_response).toMatchObject(empty);
    expect(read().equals(Buffer.concat([Buffer.of(9), ...times(4, () => values)]))).toBe(true);
  });

  test("a request in large JSON keeps its places", async () => {
    const data = Array.from(pattern(100_000, 1));
    const { name, read } = await createRegion(server, Buffer.alloc(400_000));
    const inputs = [{ ...sharedInput(data.length), data }];
    expect((await infer(server, "echo_INT32", inputs, { outputs: out(at(name, 400_000)) })).status).toBe(200);
    expect(int32s(read())).toEqual(data);
  });

  test.each([3, 1 << 19])(
    "an object of %i elements that shrinks fails its requests, and does not grow",
    async (length) => {
      const { name, path } = await createRegion(server, Buffer.alloc(length * 4));
      truncateSync(path, 5);
      await expectRefusal([sharedInput(length, at(name, length * 4))], [], 400, "has shrunk");
      await expectRefusal([int32Input(pattern(length))], out(at(name, length * 4)), 400, "has shrunk");
      expect(statSync(path).size).toBe(5);
    },
  );

  test("an input larger than the whole queue is refused before it is copied", async () => {
    const { key, path } = createObject("");
    truncateSync(path, 2 ** 40);
    await regionCall(server, "sparse", "register", { key, byte_size: 2 ** 40 });
    await expectRefusal([sharedInput(2 ** 38, at("sparse", 2 ** 40))], [], 400, "--max-queue-bytes");
  });

  test("a region that is in use goes once its request has finished", async () => {
    const { name, read } = await createRegion(server, Buffer.alloc(4));
    const waiting = infer(server, "gate", [int32Input([7])], { outputs: out(at(name, 4)) });
    await eventually(() => pending(server, "gate")).toBe(1);
    await regionCall(server, name, "unregister");
    expect((await regionCall(server, name, "status")).status).toBe(200);
    expect((await infer(server, "echo_INT32", [sharedInput(1, at(name, 4))])).status).toBe(404);
    await infer(server, "gate", [int32Input([1, 2, 3], [3, 1])]);
    expect([(await waiting).status, ...int32s(read())]).toEqual([200, 7]);
    expect((await regionCall(server, name, "status")).status).toBe(404);
  });

  test("a client that leaves in the middle of its copies lets go of the region", async () => {
    const { name } = await createRegion(server, Buffer.alloc(LARGE * 4));
    const open = grpc.open("ModelStreamInfer");
    const place = at(name, LARGE * 4);
    for (let i = 0; i < 20; i++) open.send(message([sharedInput(LARGE, place)], out(place)));
    await open.replies(1);
    open.stream.close(8);
    await regionCall(server, name, "unregister");
    await eventually(async () => (await regionCall(server, name, "status")).status).toBe(404);
  });
});

describe("by default", () => {
  const server = useServer();
  const grpc = useGrpc(server);
  const { expectRefusal } = useWays(server, grpc);
  const error = containing("Client shared memory is disabled");

  test("only the status of system shared memory is served", async () => {
    expect((await regionCall(server, "", "status")).json).toEqual([]);
    for (const verb of ["Register", "Unregister"]) {
      expect(await regionCall(server, "r", verb.toLowerCase())).toMatchObject({
        status: 501,
        json: { error },
      });
      expect(await grpc.call(`SystemSharedMemory${verb}`)).toMatchObject({ status: "UNIMPLEMENTED", error });
    }
    await expectRefusal([sharedInput(1, at("r", 4))], [], 501, "--allow-client-shm=true");
  });

  test("CUDA regions can be listed and unregistered, but not registered", async () => {
    const refusal = containing("CUDA shared memory is not supported");
    expect((await call(server.http, "/v2/cudasharedmemory/status")).json).toEqual([]);
    expect((await call(server.http, "/v2/cudasharedmemory/unregister", { body: "" })).status).toBe(200);
    expect(await call(server.http, "/v2/cudasharedmemory/region/r/register", { body: "{}" })).toMatchObject({
      status: 501,
      json: { error: refusal },
    });
    for (const verb of ["Status", "Unregister"])
      expect((await grpc.call(`CudaSharedMemory${verb}`)).status).toBe("OK");
    expect(await grpc.call("CudaSharedMemoryRegister")).toMatchObject({
      status: "UNIMPLEMENTED",
      error: refusal,
    });
  });
});
