import type { ProviderFields } from "@blockyard/core/config/provider";
import { BlockyardError } from "@blockyard/core/errors";
import type { RunHost } from "@blockyard/core/hosts/host";
import { LocalHost } from "@blockyard/core/hosts/local";

export interface HostWiring {
  readonly heartbeatTimeoutMs?: number;
  /** Takes one-line progress, such as that of uploads. */
  readonly notify?: (message: string) => void;
}

/** The host of each provider, in order. Providers on one host get the same object. */
export function hostsFor(providers: readonly Partial<ProviderFields>[], _wiring: HostWiring): RunHost[] {
  const local = new LocalHost();
  return providers.map(({ ssh }) => {
    if (ssh) throw new BlockyardError("INVALID_CONFIG", "ssh is not wired in yet");
    return local;
  });
}
