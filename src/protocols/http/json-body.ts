import { invalidArgument, messageOf } from "../../core/error.js";
import type { Exchange } from "./exchange.js";
import { bodyTooLarge } from "./infer.js";

/** For the small bodies of administrative routes. An empty one is an empty object. */
export function readJsonObject(exchange: Exchange, limit: number): Promise<Record<string, unknown>> {
  return new Promise((resolve) => {
    exchange.readBody({
      bodyLimit: limit,
      alignedAt: 0,
      tooLarge: (size) => bodyTooLarge(size, limit),
      received({ bytes }) {
        let value: unknown;
        try {
          value = JSON.parse(new TextDecoder().decode(bytes).trim() || "{}");
        } catch (error) {
          throw invalidArgument(`failed to parse the request JSON buffer: ${messageOf(error)}`);
        }
        if (typeof value !== "object" || value === null || Array.isArray(value)) {
          throw invalidArgument("the request's JSON must be an object");
        }
        resolve(value as Record<string, unknown>);
      },
    });
  });
}
