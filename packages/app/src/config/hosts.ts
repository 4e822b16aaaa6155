import { isDeepStrictEqual } from "node:util";
import { invalidConfig } from "@blockyard/core";
import type { ProviderFields, RunHost, SshOptions } from "@blockyard/core/providers";
import { LocalHost } from "@blockyard/hosts/local";
import { SshHost, type SshWiring } from "@blockyard/hosts/ssh";
import { gatewayPath } from "./assets.js";

export type HostWiring = Pick<SshWiring, "heartbeatTimeoutMs" | "notify" | "prompt" | "onTransfer">;

type Settings = Pick<Partial<ProviderFields>, "ssh" | "nodePath" | "address" | "interface" | "ports">;

/** Executors that agree on these share one login. */
const PLACE = ["host", "user", "port", "workdir"] as const;
const LOGIN = ["identityFile", "configFile", "client"] as const;
const LISTENER = ["address", "interface", "ports"] as const;

/** The host of each executor, by its name. Executors on one host get the same object. */
export function hostsFor(executors: ReadonlyMap<string, Settings>, wiring: HostWiring): Map<string, RunHost> {
  const places = new Map<string, Map<string, Settings>>();
  for (const [name, settings] of executors) {
    const place = JSON.stringify(PLACE.map((key) => settings.ssh?.[key]));
    places.set(place, (places.get(place) ?? new Map()).set(name, settings));
  }
  return new Map(
    [...places.values()].flatMap((sharers) => {
      checkListener(sharers);
      const host = sharedHost(sharers, wiring);
      return [...sharers.keys()].map((name) => [name, host] as const);
    }),
  );
}

/** One listener serves all the executors of a host, so those that say anything about it must agree. */
function checkListener(sharers: ReadonlyMap<string, Settings>): void {
  for (const key of LISTENER) {
    const [first, ...others] = [...sharers].filter(([, settings]) => settings[key] !== undefined);
    const other = others.find(([, settings]) => !isDeepStrictEqual(settings[key], first?.[1][key]));
    if (!first || !other) continue;
    const problem = `The executors ${first[0]} and ${other[0]} set \`${key}\` differently, but their managers dial one host`;
    throw invalidConfig(`${problem}. Give both the same value, or set it on only one`);
  }
}

function sharedHost(sharers: ReadonlyMap<string, Settings>, wiring: HostWiring): RunHost {
  const logins = [...sharers.values()].flatMap(({ ssh }) => ssh ?? []);
  const [first] = logins;
  if (!first) return new LocalHost();
  if (logins.some((ssh) => LOGIN.some((key) => ssh[key] !== first[key]))) {
    const problem = `The executors ${[...sharers.keys()].join(" and ")} share one login to ${first.host}`;
    const remedy = "Give them the same identity file, config file and client";
    throw invalidConfig(`${problem}, but their ssh settings differ. ${remedy}`);
  }
  const all = (list: "upload" | "download" | "exclude"): string[] => [...new Set(logins.flatMap((ssh) => ssh[list]))];
  const options: SshOptions = {
    ...first,
    upload: all("upload"),
    download: all("download"),
    exclude: all("exclude"),
    copyDeclared: logins.some((ssh) => ssh.copyDeclared),
    fetchNode: logins.every((ssh) => ssh.fetchNode !== false),
  };
  const nodePath = [...sharers.values()].find((settings) => settings.nodePath)?.nodePath;
  return new SshHost(options, { ...wiring, gatewayPath, nodePath });
}
