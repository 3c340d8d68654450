import { beforeAll, describe, expect, it } from "vitest";
import { protoFiles } from "../../src/wire/descriptors.js";
import { configSchema, PROTO_FILE_NAMES, serviceSchema } from "../../src/wire/schema.js";
import { runPython } from "../support/python.js";

describe("the descriptors", () => {
  let facts: Record<"ours" | "theirs", Record<string, string[]>>;

  beforeAll(async () => {
    const encoded = protoFiles().map(({ bytes }) => Buffer.from(bytes).toString("base64"));
    facts = await runPython("compare_descriptors.py", encoded);
  });

  it.each(PROTO_FILE_NAMES)("of %s equal those that Python's clients use", (name) => {
    expect(facts.theirs[name]!.length).toBeGreaterThan(10);
    expect(facts.ours[name]).toEqual(facts.theirs[name]);
  });

  it("list every symbol of their file", () => {
    for (const { name, symbols } of protoFiles()) {
      const declared = facts.theirs[name]!.filter((fact) => !/^(field|value) |map_entry=True/.test(fact));
      expect(symbols.toSorted()).toEqual(declared.map((fact) => fact.split(" ")[1]).sort());
    }
  });

  it("name their services and imports", () => {
    expect(protoFiles().map(({ services, dependencies }) => [services, dependencies])).toEqual([
      [[], []],
      [["inference.GRPCInferenceService"], ["model_config.proto"]],
      [["grpc.health.v1.Health"], []],
      [["grpc.reflection.v1.ServerReflection"], []],
      [["grpc.reflection.v1alpha.ServerReflection"], []],
    ]);
  });
});

describe("the schemas", () => {
  it("are parsed once", () => {
    expect(configSchema()).toBe(configSchema());
    expect(serviceSchema()).toBe(serviceSchema());
    expect(protoFiles()).toBe(protoFiles());
  });

  it("keep the services out of the config's", () => {
    expect(configSchema().lookupType("inference.ModelConfig").fields.max_batch_size!.id).toBe(4);
    expect(configSchema().lookup("inference.GRPCInferenceService")).toBeNull();
  });
});
