import { invalidArgument, NesoError, quote } from "../../core/error.js";
import type { Place } from "../../wire/shared-places.js";
import { MemoryObject } from "./memory-object.js";

/** Each holds a file descriptor. */
export const MOST_REGIONS = 4096;
const LONGEST_NAME = 1024;

export interface RegionStatus {
  readonly name: string;
  readonly key: string;
  readonly offset: number;
  readonly byte_size: number;
}

interface Region {
  readonly status: RegionStatus;
  readonly object: MemoryObject;
  isRegistered: boolean;
  holders: number;
}

/** A checked part of a region, which stays open until `release`. */
export interface Span {
  readonly object: MemoryObject;
  readonly position: number;
  readonly length: number;
  release(): void;
}

/** The regions of system shared memory that clients have registered, over either protocol. */
export class Regions {
  readonly #allowed: boolean;
  /** With those that are unregistered but still in use, until another takes the name. */
  readonly #byName = new Map<string, Region>();
  #open = 0;

  constructor(allowed: boolean) {
    this.#allowed = allowed;
  }

  checkAllowed(): void {
    if (this.#allowed) return;
    throw new NesoError(
      "unsupported",
      "Client shared memory is disabled: start the server with --allow-client-shm=true",
    );
  }

  /** Of all regions, if the name is empty. */
  status(name: string): RegionStatus[] {
    if (name === "") return Array.from(this.#byName.values(), ({ status }) => status);
    const region = this.#byName.get(name);
    if (region) return [region.status];
    throw new NesoError("not_found", `Unable to find system shared memory region: ${quote(name)}`);
  }

  register(status: RegionStatus): void {
    this.checkAllowed();
    const { name, key, offset, byte_size } = status;
    const failed = `failed to register shared memory region ${quote(name)}`;
    if (name === "" || name.length > LONGEST_NAME) {
      throw invalidArgument(`${failed}: a name has from 1 to ${LONGEST_NAME} characters`);
    }
    if (this.#byName.get(name)?.isRegistered) {
      throw new NesoError("already_exists", `shared memory region ${quote(name)} already in manager`);
    }
    if (this.#open >= MOST_REGIONS) {
      throw new NesoError("unavailable", `${failed}: there are ${MOST_REGIONS} already, so unregister some`);
    }
    const object = new MemoryObject(key);
    const { size } = object;
    if (offset > size || byte_size > size - offset) {
      object.close();
      throw invalidArgument(
        `${failed}: invalid args: ${byte_size} bytes at offset ${offset} do not fit in ${quote(key)}, which has ${size}`,
      );
    }
    this.#open++;
    this.#byName.set(name, { status, object, isRegistered: true, holders: 0 });
  }

  /** All regions, if the name is empty. */
  unregister(name: string): void {
    this.checkAllowed();
    const region = this.#byName.get(name);
    if (name === "") this.clear();
    else if (region) this.#retire(region);
  }

  clear(): void {
    for (const region of this.#byName.values()) this.#retire(region);
  }

  /** `tensor` says whose place it is, for errors. */
  hold({ region: name, offset, byteSize }: Place, tensor: string): Span {
    const region = this.#byName.get(name);
    if (!region?.isRegistered) {
      throw new NesoError("not_found", `Unable to find shared memory region: ${quote(name)}, for ${tensor}`);
    }
    const size = region.status.byte_size;
    if (offset > size || byteSize > size - offset) {
      const wrong = offset >= size ? "offset" : "offset + byte size";
      throw invalidArgument(
        `Invalid ${wrong} for shared memory region: ${quote(name)} has ${size} bytes, ` +
          `and ${tensor} names ${byteSize} at offset ${offset}`,
      );
    }
    region.holders++;
    return {
      object: region.object,
      position: region.status.offset + offset,
      length: byteSize,
      release: () => {
        region.holders--;
        this.#closeIfUnused(region);
      },
    };
  }

  #retire(region: Region): void {
    region.isRegistered = false;
    this.#closeIfUnused(region);
  }

  #closeIfUnused(region: Region): void {
    if (region.isRegistered || region.holders > 0) return;
    const { name } = region.status;
    if (this.#byName.get(name) === region) this.#byName.delete(name);
    region.object.close();
    this.#open--;
  }
}
