import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { CommandResult, Provider } from "@blockyard/core/providers";
import { workersSchema } from "@blockyard/core/resources";
import { onTestFinished } from "vitest";
import { jobIn, resultOf } from "../../core/test/providers/helpers.js";
import { pbsSchema } from "../src/options.js";
import { pbsProvider } from "../src/provider.js";
import { type StandInConfig, standInPbs } from "./stand-in.js";

/** The PBS on PATH is used instead of the stand-in. CONTRIBUTING.md says what it must have. */
export const realPbs: boolean = process.env.BLOCKYARD_TEST_PBS === "real";

/** Makes a PBS available for one test, and gives an empty folder that its nodes can see. */
export function usePbs(config?: StandInConfig): string {
  const folder = realpathSync(mkdtempSync(join(realPbs ? homedir() : standInPbs(config).home, "blockyard-test-")));
  if (realPbs) onTestFinished(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}

/** Keys are as in the library. */
export function providerOf(options: object = {}, workers: object = {}): Provider {
  return pbsProvider(pbsSchema.parse({ type: "pbs", ...options }), workersSchema.parse(workers));
}

export function directivesOf(provider: Provider, job: object = {}): string[] {
  const script = provider.render({ ...jobIn("/run"), ...job });
  return [...script.matchAll(/^#PBS (.*)$/gm)].map(([, line]) => line as string);
}

/** The resources that the script asks for. */
export function requested(provider: Provider): string[] {
  return directivesOf(provider).flatMap((line) => /^-l (.*)/.exec(line)?.[1] ?? []);
}

export function said(stdout: string, stderr = "", exitCode = 0): CommandResult {
  return resultOf({ stdout, stderr, exitCode });
}
