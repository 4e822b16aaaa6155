import { existsSync, readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";

/** Equal only for processes that can see each other's ids: on Linux, the same boot and the same pid namespace. */
export function thisRealm(): string {
  const kernel = existsSync(`/proc/${process.pid}/stat`)
    ? [readFileSync("/proc/sys/kernel/random/boot_id", "utf8"), readlinkSync("/proc/self/ns/pid")]
    : [];
  return [hostname(), ...kernel].map((part) => part.trim()).join(" ");
}
