// The built-in client's check of a host key. It may refuse a key that ssh would take, but never the other way round.
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { BlockyardError, shellJoin } from "@blockyard/core";
import { runCommand } from "../commands.js";
import { keyNameOf, type SshConfig } from "./config.js";
import { changedKey, orOpenSsh, revokedKey, unknownKey } from "./key-refusals.js";

const RSA_ALGORITHMS = ["rsa-sha2-512", "rsa-sha2-256"];
const ALGORITHMS = [
  "ssh-ed25519",
  "ecdsa-sha2-nistp256",
  "ecdsa-sha2-nistp384",
  "ecdsa-sha2-nistp521",
  ...RSA_ALGORITHMS,
];

interface KnownKey {
  readonly file: string;
  readonly marker?: string;
  readonly type: string;
  readonly base64: string;
}

/** What known_hosts holds for one name. */
interface KnownKeys {
  readonly name: string;
  readonly keys: readonly KnownKey[];
}

export interface KnownHost {
  readonly byName: KnownKeys;
  /** With `CheckHostIP`. */
  readonly byAddress?: KnownKeys;
}

/** Throws if the user's settings ask for a check that only ssh itself can make. */
export function refuseUncheckable(config: SshConfig): void {
  const { alias, revokedHostKeys, knownHostsCommand } = config;
  if (revokedHostKeys !== undefined) throw needsOpenSsh(`Your SSH settings for ${alias} have RevokedHostKeys`);
  if (knownHostsCommand !== undefined) throw needsOpenSsh(`Your SSH settings for ${alias} have a KnownHostsCommand`);
  if (hostKeyAlgorithms(config, []).length === 0) {
    throw needsOpenSsh(`The HostKeyAlgorithms for ${alias} allow only certificates, hardware keys or old kinds of key`);
  }
}

/** `address` is the one that was dialled, if it was dialled directly. */
export async function findKnownHost(config: SshConfig, address: string | undefined): Promise<KnownHost> {
  const byName = await findKnownKeys(config, config.keyName);
  if (!config.checkHostIp || address === undefined) return { byName };
  // Nor does ssh check an address that was typed as such, or the near end of a tunnel.
  if (address === config.hostname || /^(127\.|::1$)/.test(address)) return { byName };
  return { byName, byAddress: await findKnownKeys(config, keyNameOf(address, config.port)) };
}

/** `ssh-keygen` also finds hashed and wildcard entries. */
async function findKnownKeys({ knownHostsFiles }: SshConfig, name: string): Promise<KnownKeys> {
  const search = async (file: string): Promise<KnownKey[]> =>
    parseKnownKeys(file, (await runCommand(["ssh-keygen", "-F", name, "-f", file])).stdout);
  return { name, keys: (await Promise.all(knownHostsFiles.filter(existsSync).map(search))).flat() };
}

export function parseKnownKeys(file: string, text: string): KnownKey[] {
  return text.split("\n").flatMap((line) => {
    const [, marker, type, base64] = /^\s*(?:(@\S+)\s+)?[^#@\s]\S*\s+(\S+)\s+(\S+)/.exec(line) ?? [];
    return type && base64 ? [{ file, marker, type, base64 }] : [];
  });
}

/** The known kinds of key come first. Otherwise a host known by its RSA key would show another, and be refused. */
export function hostKeyAlgorithms(config: SshConfig, known: readonly KnownKey[]): string[] {
  const allowed = ALGORITHMS.filter((algorithm) => config.hostKeyAlgorithms.includes(algorithm));
  const isKnown = (algorithm: string): boolean =>
    known.some(({ marker, type }) => !marker && type === (RSA_ALGORITHMS.includes(algorithm) ? "ssh-rsa" : algorithm));
  return [...allowed.filter(isKnown), ...allowed.filter((algorithm) => !isKnown(algorithm))];
}

/** Gives the reason to refuse the key, if there is one. */
export function checkHostKey(config: SshConfig, known: KnownHost, key: Buffer): BlockyardError | undefined {
  const { alias, minRsaBits } = config;
  const { byName, byAddress } = known;
  const conflict = findConflict(alias, byName, key) ?? (byAddress && findConflict(alias, byAddress, key));
  if (conflict) return conflict;
  const listed = byName.keys.find(({ marker }) => !marker);
  if (!listed) {
    return byName.keys.some(({ marker }) => marker === "@cert-authority")
      ? needsOpenSsh(`${alias} is known only by a certificate authority`)
      : orOpenSsh(unknownKey(alias, fingerprintOf(key)));
  }
  const bits = rsaBits(key);
  if (bits === undefined || bits >= minRsaBits) return undefined;
  const problem = `The host key of ${alias} has ${bits} bits, and RequiredRSASize asks for ${minRsaBits}`;
  return new BlockyardError("HOST_KEY_REFUSED", `${problem}, so nothing was sent. Tell the site's administrators`);
}

/** The key is revoked, or the name is known by other keys only. */
function findConflict(alias: string, { name, keys }: KnownKeys, key: Buffer): BlockyardError | undefined {
  const equal = keys.filter(({ base64 }) => base64 === key.toString("base64"));
  const revoked = equal.find(({ marker }) => marker === "@revoked");
  if (revoked) return revokedKey(alias, `${fingerprintOf(key)}, in ${revoked.file}`);
  if (equal.some(({ marker }) => !marker)) return undefined;
  const other = keys.find(({ marker }) => !marker);
  return other && changedKey(alias, fingerprintOf(key), shellJoin(["ssh-keygen", "-f", other.file, "-R", name]));
}

function fingerprintOf(key: Buffer): string {
  return `SHA256:${createHash("sha256").update(key).digest("base64").replace(/=+$/, "")}`;
}

/** An RSA key is its type, its exponent and its modulus, each after a length of four bytes. */
function rsaBits(key: Buffer): number | undefined {
  if (key.toString("latin1", 4, 11) !== "ssh-rsa") return undefined;
  const skipField = (at: number): number => at + 4 + key.readUInt32BE(at);
  const modulus = key.subarray(skipField(skipField(0)) + 4);
  return BigInt(`0x0${modulus.toString("hex")}`).toString(2).length;
}

function needsOpenSsh(problem: string): BlockyardError {
  const remedy = "Set `client: openssh` under `ssh`";
  return new BlockyardError("HOST_KEY_REFUSED", `${problem}, which the built-in client cannot check. ${remedy}`);
}
