import { homedir, hostname, userInfo } from "node:os";
import { BlockyardError, invalidConfig } from "@blockyard/core";
import type { SshOptions } from "@blockyard/core/providers";
import { runCommand } from "../commands.js";

const CONNECT_TIMEOUT_S = 15;
/** For an ssh that is too old to have the setting. */
const MIN_RSA_BITS = 1024;

/** What the user's own ssh would do for a host. */
export interface SshConfig {
  readonly alias: string;
  readonly hostname: string;
  readonly port: number;
  readonly user: string;
  /** What the host is called in known_hosts. */
  readonly keyName: string;
  readonly knownHostsFiles: readonly string[];
  readonly hostKeyAlgorithms: readonly string[];
  readonly minRsaBits: number;
  /** The host's address must not be known by another key. */
  readonly checkHostIp: boolean;
  readonly revokedHostKeys?: string;
  readonly knownHostsCommand?: string;
  readonly identityFiles: readonly string[];
  readonly identitiesOnly: boolean;
  readonly agent?: string;
  /** The ways to log in that are switched on, in order of preference. */
  readonly methods: readonly string[];
  readonly batchMode: boolean;
  readonly passwordPrompts: number;
  readonly connectTimeoutMs: number;
  /** Nearest first. */
  readonly jumps: readonly string[];
  readonly proxyCommand?: string;
  readonly controlPath?: string;
}

export type SshTarget = Pick<SshOptions, "host" | "user" | "port" | "identityFile" | "configFile">;

/** The arguments that tell ssh where to go. They come last, before the command. */
export function targetArguments({ host, user, port, identityFile, configFile }: SshTarget): string[] {
  const flags = { "-F": configFile && expandHome(configFile), "-l": user, "-p": port, "-i": identityFile };
  return [...Object.entries(flags).flatMap(([flag, value]) => (value ? [flag, String(value)] : [])), "--", host];
}

/** Asks ssh itself, since nothing else gets `Include` and `Match` right. */
export async function readSshConfig(target: SshTarget): Promise<SshConfig> {
  const result = await runCommand(["ssh", "-G", "-T", ...targetArguments(target)]).catch((cause: unknown) => {
    const message = "The ssh program is needed on this machine to read your SSH settings. Install the OpenSSH client";
    throw new BlockyardError("COMMAND_NOT_FOUND", message, { cause });
  });
  if (result.exitCode !== 0) {
    throw invalidConfig(`ssh refused the settings for ${target.host}: ${result.stderr.trim()}`);
  }
  if (target.identityFile && result.stderr.includes("not accessible")) {
    throw invalidConfig(`The key for ${target.host} cannot be read. ${result.stderr.trim()}`);
  }
  return parseSshConfig(target.host, result.stdout, process.env);
}

export function parseSshConfig(alias: string, text: string, env: NodeJS.ProcessEnv): SshConfig {
  const lines = text.split("\n");
  const all = (key: string): string[] =>
    lines.filter((line) => line.startsWith(`${key} `)).map((line) => line.slice(key.length + 1));
  const one = (key: string): string | undefined => all(key).find((value) => value !== "none");
  const isOn = (key: string): boolean => !["no", "false"].includes(one(key) ?? "no");

  const [name = alias, user = "", port = "22"] = [one("hostname"), one("user"), one("port")];
  const tokens: Record<string, () => string> = {
    "%": () => "%",
    d: homedir,
    h: () => name,
    k: () => one("hostkeyalias") ?? alias,
    l: hostname,
    n: () => alias,
    p: () => port,
    r: () => user,
    u: () => userInfo().username,
  };
  const expand = (value: string): string => value.replace(/%(.)/g, (whole, token) => tokens[token]?.() ?? whole);
  const path = (value: string): string =>
    expand(expandHome(value)).replace(/\$\{(\w+)\}/g, (whole, variable) => env[variable] ?? whole);

  const switches: Record<string, string> = {
    publickey: "pubkeyauthentication",
    "keyboard-interactive": "kbdinteractiveauthentication",
    password: "passwordauthentication",
  };
  const proxyCommand = one("proxycommand");
  return {
    alias,
    hostname: name,
    port: Number(port),
    user,
    keyName: one("hostkeyalias") ?? keyNameOf(name, Number(port)),
    // Several files share a line, and a path may hold spaces.
    knownHostsFiles: [...all("userknownhostsfile"), ...all("globalknownhostsfile")]
      .flatMap((line) => line.split(/ (?=[/~%$])/))
      .filter((file) => file !== "none")
      .map(path),
    hostKeyAlgorithms: one("hostkeyalgorithms")?.split(",") ?? [],
    minRsaBits: Number(one("requiredrsasize") ?? MIN_RSA_BITS),
    checkHostIp: isOn("checkhostip"),
    revokedHostKeys: one("revokedhostkeys"),
    knownHostsCommand: one("knownhostscommand"),
    identityFiles: all("identityfile").map(path),
    identitiesOnly: isOn("identitiesonly"),
    agent: agentSocket(all("identityagent")[0] ?? "SSH_AUTH_SOCK", env, path),
    methods: (one("preferredauthentications")?.split(",") ?? Object.keys(switches)).filter(
      (method) => method in switches && isOn(switches[method] as string),
    ),
    batchMode: isOn("batchmode"),
    passwordPrompts: Number(one("numberofpasswordprompts") ?? 3),
    connectTimeoutMs: (Number(one("connecttimeout")) || CONNECT_TIMEOUT_S) * 1000,
    jumps: expand(one("proxyjump") ?? "")
      .split(",")
      .filter(Boolean),
    proxyCommand: proxyCommand && expand(proxyCommand),
    controlPath: one("controlpath"),
  };
}

/** `IdentityAgent` is `none`, the name of a variable, or a path. */
function agentSocket(setting: string, env: NodeJS.ProcessEnv, expand: (path: string) => string): string | undefined {
  if (setting === "none") return undefined;
  if (setting === "SSH_AUTH_SOCK") return env.SSH_AUTH_SOCK;
  return /^\$\w+$/.test(setting) ? env[setting.slice(1)] : expand(setting);
}

/** What known_hosts calls a host. */
export function keyNameOf(host: string, port: number): string {
  return port === 22 ? host : `[${host}]:${port}`;
}

function expandHome(path: string): string {
  return path.replace(/^~(?=\/|$)/, () => homedir());
}
