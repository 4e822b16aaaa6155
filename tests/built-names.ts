// The keys and codes of the built product.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { root } from "./helpers.js";

export interface JsonSchema {
  const?: string;
  enum?: string[];
  default?: unknown;
  description?: string;
  anyOf?: JsonSchema[];
  oneOf?: JsonSchema[];
  properties?: Record<string, JsonSchema>;
  additionalProperties?: JsonSchema | boolean;
  items?: JsonSchema;
}

export const read = (path: string): string => readFileSync(join(root, path), "utf8");

export const runFileSchema: JsonSchema = JSON.parse(read("dist/run-file.schema.json"));

export const errorCodes: string[] =
  /type ErrorCode = ([^;]+)/.exec(read("dist/types/core/src/errors.d.ts"))?.[1]?.match(/\w+/g) ?? [];
