import type { ProviderFields } from "@blockyard/core/config/provider";
import { BlockyardError } from "@blockyard/core/errors";
import type { RunHost } from "@blockyard/core/hosts/host";
import { LocalHost } from "@blockyard/core/hosts/local";
import { SshHost, type SshWiring } from "@blockyard/core/hosts/ssh/host";
import type { SshOptions } from "@blockyard/core/hosts/ssh/options";
import { gatewayPath } from "./assets.js";

export type HostWiring = Pick<SshWiring, "heartbeatTimeoutMs" | "notify" | "prompt">;

type Settings = Pick<Partial<ProviderFields>, "ssh" | "nodePath">;

/** Executors that agree on these share one login. */
const PLACE = ["host", "user", "port", "workdir"] as const;
const LOGIN = ["identityFile", "configFile", "client"] as const;

/** The host of each executor, by its name. Executors on one host get the same object. */
export function hostsFor(executors: ReadonlyMap<string, Settings>, wiring: HostWiring): Map<string, RunHost> {
  const places = new Map<string, Map<string, Settings>>();
  for (const [name, settings] of executors) {
    const place = JSON.stringify(PLACE.map((key) => settings.ssh?.[key]));
    places.set(place, (places.get(place) ?? new Map()).set(name, settings));
  }
  return new Map(
    [...places.values()].flatMap((sharers) => {
      const host = sharedHost(sharers, wiring);
      return [...sharers.keys()].map((name) => [name, host] as const);
    }),
  );
}

function sharedHost(sharers: ReadonlyMap<string, Settings>, wiring: HostWiring): RunHost {
  const logins = [...sharers.values()].flatMap(({ ssh }) => ssh ?? []);
  const [first] = logins;
  if (!first) return new LocalHost();
  if (logins.some((ssh) => LOGIN.some((key) => ssh[key] !== first[key]))) {
    const problem = `The executors ${[...sharers.keys()].join(" and ")} share one login to ${first.host}`;
    const remedy = "Give them the same identity file, config file and client";
    throw new BlockyardError("INVALID_CONFIG", `${problem}, but their ssh settings differ. ${remedy}`);
  }
  const all = (list: "upload" | "download" | "exclude"): string[] => [...new Set(logins.flatMap((ssh) => ssh[list]))];
  const options: SshOptions = { ...first, upload: all("upload"), download: all("download"), exclude: all("exclude") };
  const nodePath = [...sharers.values()].find((settings) => settings.nodePath)?.nodePath;
  return new SshHost(options, { ...wiring, gatewayPath, nodePath });
}
