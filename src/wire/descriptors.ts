import { createRequire } from "node:module";
import protobuf from "protobufjs";
import { PROTO_FILE_NAMES, parseProtoFile, serviceSchema } from "./schema.js";

/** One file of proto/, as gRPC server reflection hands it out. */
export interface ProtoFile {
  readonly name: string;
  /** A serialized FileDescriptorProto. */
  readonly bytes: Uint8Array;
  readonly dependencies: string[];
  /** The fully-qualified names of its messages, enums, services and methods. */
  readonly symbols: string[];
  readonly services: string[];
}

type Definition = protobuf.ReflectionObject;

const isMessage = (definition: Definition) => definition instanceof protobuf.Type;
const isEnum = (definition: Definition) => definition instanceof protobuf.Enum;
const isService = (definition: Definition) => definition instanceof protobuf.Service;
const qualifiedName = (definition: Definition) => definition.fullName.slice(1);

function describeType({ type, resolvedType }: protobuf.FieldBase): object {
  if (resolvedType === null) return { type: `TYPE_${type.toUpperCase()}` };
  return { type: isEnum(resolvedType) ? "TYPE_ENUM" : "TYPE_MESSAGE", typeName: resolvedType.fullName };
}

function mapEntryName(field: protobuf.FieldBase): string {
  return `${protobuf.util.ucFirst(protobuf.util.camelCase(field.name))}Entry`;
}

/** In a descriptor, a map is a list of a nested message with a key and a value. */
function describeMapEntry(field: protobuf.MapField): object {
  const member = (name: string, number: number) => ({
    name,
    jsonName: name,
    number,
    label: "LABEL_OPTIONAL",
  });
  return {
    name: mapEntryName(field),
    field: [
      { ...member("key", 1), type: `TYPE_${field.keyType.toUpperCase()}` },
      { ...member("value", 2), ...describeType(field) },
    ],
    options: { mapEntry: true },
  };
}

function describeField(field: protobuf.Field, owner: protobuf.Type): object {
  return {
    name: field.name,
    jsonName: protobuf.util.camelCase(field.name),
    number: field.id,
    label: field.repeated || field.map ? "LABEL_REPEATED" : "LABEL_OPTIONAL",
    ...(field.map
      ? { type: "TYPE_MESSAGE", typeName: `${owner.fullName}.${mapEntryName(field)}` }
      : describeType(field)),
    oneofIndex: field.partOf ? owner.oneofsArray.indexOf(field.partOf) : undefined,
  };
}

function describeEnum({ name, values }: protobuf.Enum): object {
  return { name, value: Object.entries(values).map(([name, number]) => ({ name, number })) };
}

function describeMessage(type: protobuf.Type): object {
  const fields: protobuf.FieldBase[] = type.fieldsArray;
  const maps = fields.filter((field) => field instanceof protobuf.MapField);
  return {
    name: type.name,
    field: type.fieldsArray.map((field) => describeField(field, type)),
    nestedType: [...type.nestedArray.filter(isMessage).map(describeMessage), ...maps.map(describeMapEntry)],
    enumType: type.nestedArray.filter(isEnum).map(describeEnum),
    oneofDecl: type.oneofsArray.map(({ name }) => ({ name })),
  };
}

function describeService(service: protobuf.Service): object {
  return {
    name: service.name,
    method: service.methodsArray.map((method) => ({
      name: method.name,
      inputType: method.resolvedRequestType!.fullName,
      outputType: method.resolvedResponseType!.fullName,
      clientStreaming: method.requestStream,
      serverStreaming: method.responseStream,
    })),
  };
}

function symbolsOf(definition: Definition): string[] {
  const name = qualifiedName(definition);
  if (isService(definition)) return [name, ...definition.methodsArray.map(qualifiedName)];
  return isMessage(definition) ? [name, ...definition.nestedArray.flatMap(symbolsOf)] : [name];
}

function describeFile(name: string, fileType: protobuf.Type): ProtoFile {
  // A root does not record which file a definition came from, so each is parsed again by itself.
  const alone = new protobuf.Root();
  const { package: packageName, imports: dependencies = [] } = parseProtoFile(name, alone);
  const resolved = serviceSchema().define(packageName!);
  const definitions = alone.define(packageName!).nestedArray.map(({ name }) => resolved.get(name)!);
  const services = definitions.filter(isService);
  const descriptor = fileType.fromObject({
    name,
    package: packageName,
    dependency: dependencies,
    messageType: definitions.filter(isMessage).map(describeMessage),
    enumType: definitions.filter(isEnum).map(describeEnum),
    service: services.map(describeService),
    syntax: "proto3",
  });
  return {
    name,
    bytes: fileType.encode(descriptor).finish(),
    dependencies,
    symbols: definitions.flatMap(symbolsOf),
    services: services.map(qualifiedName),
  };
}

let files: ProtoFile[] | undefined;

/** Each file comes after its dependencies. */
export function protoFiles(): ProtoFile[] {
  if (files === undefined) {
    const schema = createRequire(import.meta.url)("protobufjs/google/protobuf/descriptor.json");
    const fileType = protobuf.Root.fromJSON(schema).lookupType("google.protobuf.FileDescriptorProto");
    files = PROTO_FILE_NAMES.map((name) => describeFile(name, fileType));
  }
  return files;
}
