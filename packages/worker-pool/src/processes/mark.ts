import { randomInt } from "node:crypto";
import { existsSync } from "node:fs";
import { localMachine } from "../probe/machine.js";

/*
 * A worker's mark is in a variable, and also in its soft limit on file locks. Linux has not enforced that limit since
 * 2.4, and every descendant inherits it, even one that clears its environment and leaves its session.
 */

const PRLIMIT = "/usr/bin/prlimit";

let canMark: boolean | undefined;

/** A number that no other worker on the machine has. */
export function newMark(): string {
  return String(randomInt(2 ** 32, 2 ** 48));
}

/** The words that start a program with the mark in its limits, where that can be done. */
export function markingCommand(mark: string): string[] | undefined {
  canMark ??=
    process.arch.includes("64") &&
    existsSync(PRLIMIT) &&
    /^Max file locks +\S+ +unlimited/m.test(localMachine().read("/proc/self/limits") ?? "");
  return canMark ? [PRLIMIT, `--locks=${mark}:`] : undefined;
}

/** From the text of `/proc/PID/limits`. */
export function markInLimits(limits: string): string | undefined {
  return /^Max file locks +(\d+)/m.exec(limits)?.[1];
}
