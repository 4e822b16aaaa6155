import fc from "fast-check";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { memory } from "../../src/config/fields.js";
import { snakeKeys } from "../../src/config/keys.js";
import { type ConfigSource, parseConfig } from "../../src/config/parse.js";
import { BlockyardError } from "../../src/errors.js";
import { scalingSchema } from "../../src/executors/scaling-options.js";
import { workersSchema } from "../../src/resources/workers.js";

const provider = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("local"), memPerNode: memory.optional() }),
  z.strictObject({ type: z.literal("slurm"), partition: z.string().optional(), nodeType: z.string().optional() }),
]);
const axis = z.union([
  z.array(z.string()),
  z.strictObject({ from: z.int(), to: z.int(), stepSize: z.int().optional() }),
]);
const schema = z.strictObject({
  executors: z
    .record(
      z.string().regex(/^\w+$/, "is no name"),
      z.strictObject({
        provider: provider.optional(),
        workers: workersSchema.prefault({}),
        scaling: scalingSchema.prefault({}),
      }),
    )
    .optional(),
  matrix: z.record(z.string(), axis).optional(),
  maxFailures: z.int().optional(),
});

function messageFor(input: unknown, source: ConfigSource = { keys: "snake" }): string {
  try {
    parseConfig(schema, input, source);
  } catch (error) {
    expect(error).toMatchObject({ name: "BlockyardError", code: "INVALID_CONFIG" });
    return (error as Error).message;
  }
  throw new Error("The input was accepted");
}

const cpu = (executor: unknown): unknown => ({ executors: { cpu: executor } });

describe("keys", () => {
  test("a file's keys are respelt, and the names that the user chose are not", () => {
    const input = {
      executors: { big_memory: { scaling: { max_blocks: 3, schedule: [{ cron: "* * * * *", min_blocks: 1 }] } } },
      matrix: { step_size: { from: 1, to: 5, step_size: 2 }, maxFailures: ["a"] },
    };
    expect(parseConfig(schema, input, { keys: "snake" })).toMatchObject({
      executors: { big_memory: { scaling: { maxBlocks: 3, schedule: [{ minBlocks: 1 }] } } },
      matrix: { step_size: { stepSize: 2 }, maxFailures: ["a"] },
    });
  });

  test("a section with every line commented out counts as absent", () => {
    const parsed = parseConfig(schema, cpu({ scaling: null }), { keys: "snake" });
    expect(parsed.executors?.cpu?.scaling.maxBlocks).toBe(1);
  });

  test("JSON output is respelt, except executors' names", () => {
    const status = { nodeHours: 1, executors: { bigMemory: { limitedBy: [{ cappedBy: "maxBlocks" }] } } };
    expect(snakeKeys(status)).toEqual({
      node_hours: 1,
      executors: { bigMemory: { limited_by: [{ capped_by: "maxBlocks" }] } },
    });
  });
});

describe("messages", () => {
  test.each([
    [cpu({ scaling: { max_block: 2 } }), "executors.cpu.scaling.max_block: unknown key. Did you mean max_blocks?"],
    [cpu({ scaling: { maxBlocks: 2 } }), "executors.cpu.scaling.maxBlocks: unknown key. Did you mean max_blocks?"],
    [cpu({ scaling: { "max-blocks": 2 } }), "scaling.max-blocks: unknown key. Did you mean max_blocks?"],
    [cpu({ workers: { cores: 2 } }), "Did you mean cores_per_worker?"],
    [cpu({ workers: { memory: "2G" } }), "Did you mean mem_per_worker?"],
    [cpu({ workers: { cpus: 2 } }), "Did you mean cores_per_worker?"],
    [cpu({ workers: { cpus_per_worker: 2 } }), "Did you mean cores_per_worker?"],
    [cpu({ provider: { type: "slurm", queue: "a" } }), "Did you mean partition?"],
    [cpu({ provider: { type: "local", mem_per_worker: 1 } }), "unknown key. It belongs under executors.<name>.workers"],
    [cpu({ provider: "slurm" }), 'not "slurm". Write { type: "slurm" }'],
    [
      { executors: { type: "slurm" } },
      "A name of your own goes here, and type belongs under executors.<name>.provider",
    ],
    [{ executors: { max_blocks: 2 } }, "and max_blocks belongs under executors.<name>.scaling"],
    [{ executors: { cpu: "slurm" } }, 'not "slurm". Use provider, workers or scaling'],
    [cpu({ provider: "slrum" }), 'not "slrum". Write { type: "slurm" }'],
    [cpu({ provider: "kubernetes" }), 'not "kubernetes". Give it a type: '],
    [cpu({ max_blocks: 2 }), "max_blocks: unknown key. It belongs under executors.<name>.scaling"],
    [cpu({ max_failures: 2 }), "It belongs at the top level"],
    [cpu({ zebra: 2 }), "zebra: unknown key. Use provider, workers or scaling"],
    [cpu({ provider: { type: "local", node_type: "x" } }), "It does not apply to the type local"],
    [cpu({ provider: { type: "slrum" } }), 'provider.type: expected local or slurm, not "slrum". Did you mean slurm?'],
    [cpu({ provider: { partition: "debug" } }), "provider.type: is missing. It takes local or slurm"],
    [cpu({ provider: { type: "slurm", partition: 7 } }), "partition: expected text, not 7. Put it in quotes"],
    [cpu({ provider: { type: "local", mem_per_node: 24000 } }), "mem_per_node: a bare number is GiB"],
    [cpu({ scaling: { max_blocks: "4" } }), 'expected a number, not "4". Remove the quotes'],
    [cpu({ scaling: { max_blocks: 1.5 } }), "expected a whole number, not 1.5"],
    [cpu({ scaling: { max_blocks: null } }), "max_blocks: has no value"],
    [cpu({ scaling: { parallelism: 2 } }), "parallelism: must be at most 1, not 2"],
    [cpu({ scaling: { min_blocks: 3 } }), "min_blocks: 3 is above `max_blocks` (1)"],
    [cpu({ workers: { cpu_affinity: "blok" } }), 'none or a list, not "blok". Did you mean block?'],
    [cpu({ workers: { cpu_affinity: ["0", 1] } }), "cpu_affinity[1]: expected text, not 1. Put it in quotes"],
    [{ matrix: { seed: { from: 1, too: 3, to: 3 } } }, "matrix.seed.too: unknown key. Did you mean to?"],
    [{ matrix: { seed: { from: 1 } } }, "matrix.seed.to: is missing"],
    [{ executors: { "a b": {} } }, "executors.a b: is no name"],
  ])("%j", (input, expected) => {
    expect(messageFor(input)).toContain(expected);
  });

  test("a program is answered in camelCase", () => {
    const camel = { keys: "camel" } as const;
    expect(messageFor(cpu({ scaling: { max_blocks: 2 } }), camel)).toMatch(/max_blocks: .* Did you mean maxBlocks\?/);
    expect(messageFor(cpu({ scaling: { minBlocks: 2 } }), camel)).toContain("minBlocks: 2 is above `maxBlocks`");
  });

  test("every problem is listed, in the file's order, at its own line or its parent's", () => {
    const lines: Record<string, number> = { max_failures: 1, "matrix.seed": 9, "executors.cpu.scaling.max_block": 4 };
    const input = { max_failures: "x", executors: { cpu: { scaling: { max_block: 1 } } }, matrix: { seed: { to: 1 } } };
    const message = messageFor(input, { keys: "snake", file: "run.yaml", lineOf: (path) => lines[path.join(".")] });
    expect(message.split("\n").map((line) => line.trim().split(": ", 2))).toEqual([
      ["3 problems:"],
      ["run.yaml:1", "max_failures"],
      ["run.yaml:4", "executors.cpu.scaling.max_block"],
      ["run.yaml:9", "matrix.seed.from"],
    ]);
  });

  test("a flood of problems is cut short", () => {
    const message = messageFor(Object.fromEntries(Array.from({ length: 5000 }, (_, index) => [`key${index}`, 1])));
    expect(message.split("\n")).toHaveLength(22);
    expect(message).toMatch(/and 4980 more$/);
  });
});

test("any input is either accepted or refused in our own words", () => {
  const key = fc.constantFrom(
    ...["executors", "cpu", "provider", "type", "scaling", "max_blocks", "maxBlocks", "workers", "cpu_affinity"],
    ...["matrix", "from", "to", "schedule", "__proto__", "constructor", ""],
  );
  const input = fc.anything({ key, maxDepth: 5, values: [fc.constantFrom("local", "2G", 1, -1, 0.5, null, true)] });
  fc.assert(
    fc.property(input, fc.constantFrom("snake", "camel"), (value, keys) => {
      try {
        parseConfig(schema, value, { keys });
      } catch (error) {
        expect(error).toBeInstanceOf(BlockyardError);
        expect((error as Error).message).not.toMatch(/Invalid input|undefined|\0/);
      }
    }),
    { seed: 1, numRuns: 500 },
  );
});
