import { isMapping, snakeCase } from "@blockyard/core/config";
import * as z from "zod";
import { runFileSchema } from "./schema.js";

/** For editors. It describes keys and types; units and contradictions are found only by `plan`. */
export function runFileJsonSchema(): object {
  const saved = z.string().describe("The name of saved executors, or the path of a file that holds them");
  const whole = runFileSchema.extend({ executors: z.union([runFileSchema.shape.executors, saved]).optional() });
  const schema = z.toJSONSchema(whole, { io: "input", target: "draft-7", unrepresentable: "any" });
  return { title: "Blockyard run file", ...(respell(schema) as object) };
}

function respell(node: unknown): unknown {
  if (Array.isArray(node)) return node.map(respell);
  if (!isMapping(node)) return node;
  return Object.fromEntries(
    Object.entries(node).map(([keyword, value]) => {
      if (keyword === "required") return [keyword, (value as string[]).map(snakeCase)];
      if (keyword !== "properties") return [keyword, respell(value)];
      return [
        keyword,
        Object.fromEntries(Object.entries(value as object).map(([key, inner]) => [snakeCase(key), respell(inner)])),
      ];
    }),
  );
}
