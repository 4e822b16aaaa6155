import { readFileSync } from "node:fs";
import type { CommandResult, Provider } from "@blockyard/core/providers";
import { workersSchema } from "@blockyard/core/resources";
import { type Answer, answering, jobIn, type ScriptedHost } from "../../core/test/providers/helpers.js";
import { fluxSchema } from "../src/options.js";
import { fluxProvider } from "../src/provider.js";

/** One command as a real Flux answered it. */
export interface Capture extends CommandResult {
  readonly remark: string;
  readonly command: string;
}

const ENTRY = /^## (.*)\n\$ (.*)\n(?:--- stdout\n([\s\S]*?))?(?:--- stderr\n([\s\S]*?))?--- exit (\d+)$/gm;
const CAPTURES: Capture[] = [
  ...readFileSync(new URL("fixtures/answers.txt", import.meta.url), "utf8").matchAll(ENTRY),
].map(([, remark = "", command = "", stdout = "", stderr = "", exitCode]) => {
  return { remark, command, stdout, stderr, exitCode: Number(exitCode), timedOut: false };
});

export function capture(remark: string): Capture {
  const found = CAPTURES.find((each) => each.remark === remark);
  if (!found) throw new Error(`Nothing was captured as "${remark}"`);
  return found;
}

/** Answers a command only if the real Flux was asked the very same, or if it starts with one of `others`. */
export function replaying(others: Record<string, Answer> = {}): ScriptedHost {
  return answering((argv) => {
    const line = argv.join(" ");
    if (line === "printenv FLUX_URI") return { exitCode: 1 };
    const answer = Object.entries(others).find(([start]) => line.startsWith(start))?.[1];
    const found = answer ?? CAPTURES.find(({ command }) => command === line);
    if (!found) throw new Error(`Flux was never asked: ${line}`);
    return found;
  });
}

/** Keys are as in the library. */
export function providerOf(options: object = {}, workers: object = {}): Provider {
  return fluxProvider(fluxSchema.parse({ type: "flux", ...options }), workersSchema.parse(workers));
}

/** Without the three that every script has: the name, the log and the folder. */
export function directivesOf(provider: Provider, job: object = {}): string {
  const script = provider.render({ ...jobIn("/run"), ...job });
  return [...script.matchAll(/^# flux: (?!--(?:job-name|output|cwd)=)(.*)$/gm)].map(([, line]) => line).join(" ");
}
