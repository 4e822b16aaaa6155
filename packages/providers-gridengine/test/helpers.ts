import { readFileSync } from "node:fs";
import { parseConfig } from "@blockyard/core/config";
import type { Provider } from "@blockyard/core/providers";
import { workersSchema } from "@blockyard/core/resources";
import { type Answer, answering, type ScriptedHost } from "../../core/test/providers/helpers.js";
import { gridengine } from "../src/scheduler.js";

/** Captured from Son of Grid Engine 8.1.9. */
export const fixture = (name: string): string => readFileSync(new URL(`fixtures/${name}`, import.meta.url), "utf8");

export const MASTER_DOWN: Answer = {
  exitCode: 1,
  stderr:
    'error: commlib error: got select error (Connection refused)\nunable to send message to qmaster using port 6444 on host "login": got send error',
};

export function providerOf(options: object = {}): Provider {
  const parsed = parseConfig(gridengine.schema, { type: "gridengine", ...options }, { keys: "camel" });
  return gridengine.provider(parsed, workersSchema.parse({}));
}

export interface SiteSketch {
  /** Rows of `qconf -sc`, from the type on, by name. */
  readonly resources?: Record<string, string>;
  /** Allocation rules, by name. One that is called `loose` has no control_slaves. */
  readonly rules?: Record<string, string>;
  readonly takesRule?: boolean;
}

/** Two hosts of 4 slots. `other` answers first. */
export function site(
  sketch: SiteSketch = {},
  other: (line: string) => Answer | undefined = () => undefined,
): ScriptedHost {
  const { resources = {}, rules = { mpi: "$fill_up", per2: "2", smp: "$pe_slots" }, takesRule } = sketch;
  const said = (line: string, last = ""): string => {
    if (line === "qstat -help") return "SGE 8.1.9\nusage: qstat [options]\n[-explain a|c|A|E]";
    if (line === "qsub -help") return takesRule ? "[-par allocation_rule]" : "[-pe pe-name slot_range]";
    if (line === "qconf -sc")
      return Object.entries(resources)
        .map(([name, row]) => `${name} ${name} ${row}`)
        .join("\n");
    if (line === "qconf -spl") return Object.keys(rules).join("\n");
    if (line.startsWith("qconf -sp")) return `allocation_rule ${rules[last]}\ncontrol_slaves ${last !== "loose"}`;
    if (line.startsWith("qselect")) return "all.q@n1\nall.q@n2";
    return fixture(line.startsWith("qstat -f") ? "qstat-queues.xml" : "qstat.xml");
  };
  return answering((argv) => other(argv.join(" ")) ?? { stdout: said(argv.join(" "), argv.at(-1)) });
}
