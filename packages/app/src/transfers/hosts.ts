import type { Executor } from "@blockyard/core/engine";
import { SshHost } from "@blockyard/hosts/ssh";

export function sshHostsOf(executors: readonly Executor[]): SshHost[] {
  return [...new Set(executors.map(({ host }) => host))].filter((host) => host instanceof SshHost);
}

/** Those under way. The download with which a run ends is still made. */
export function stopTransfers(executors: readonly Executor[], localDir: string): void {
  for (const host of sshHostsOf(executors)) host.transfers(localDir).stop();
}
