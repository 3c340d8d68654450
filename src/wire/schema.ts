import { readFileSync } from "node:fs";
import protobuf from "protobufjs";
import { packagePath } from "../platform/package-files.js";

const CONFIG_FILE = "model_config.proto";

/** Every file in proto/, each after those that it imports. */
export const PROTO_FILE_NAMES = [
  CONFIG_FILE,
  "grpc_service.proto",
  "health.proto",
  "reflection.proto",
  "reflection_v1alpha.proto",
] as const;

/** Adds one file's definitions to `root`, without following its imports. */
export function parseProtoFile(name: string, root: protobuf.Root): protobuf.IParserResult {
  return protobuf.parse(readFileSync(packagePath(`proto/${name}`), "utf8"), root, { keepCase: true });
}

function load(names: readonly string[]): protobuf.Root {
  const root = new protobuf.Root();
  for (const name of names) parseProtoFile(name, root);
  root.resolveAll();
  return root;
}

let config: protobuf.Root | undefined;
let service: protobuf.Root | undefined;

/** Only `inference.ModelConfig` and its parts, so that reading a config does not pay for the services. */
export function configSchema(): protobuf.Root {
  config ??= load([CONFIG_FILE]);
  return config;
}

/** The inference, health and reflection services, with all their messages. */
export function serviceSchema(): protobuf.Root {
  service ??= load(PROTO_FILE_NAMES);
  return service;
}
