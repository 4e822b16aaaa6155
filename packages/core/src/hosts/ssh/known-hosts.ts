import { createHash } from "node:crypto";
import { BlockyardError } from "../../errors.js";
import { runCommand } from "../commands.js";
import { shellJoin } from "../quote.js";
import type { SshConfig } from "./config.js";

export interface KnownKey {
  readonly file: string;
  readonly marker?: string;
  readonly type: string;
  readonly base64: string;
}

/** `ssh-keygen` also finds hashed and wildcard entries. */
export async function findKnownKeys({ keyName, knownHostsFiles }: SshConfig): Promise<KnownKey[]> {
  const search = async (file: string): Promise<KnownKey[]> =>
    parseKnownKeys(file, (await runCommand(["ssh-keygen", "-F", keyName, "-f", file])).stdout);
  return (await Promise.all(knownHostsFiles.map(search))).flat();
}

export function parseKnownKeys(file: string, text: string): KnownKey[] {
  return text.split("\n").flatMap((line) => {
    const [, marker, type, base64] = /^\s*(?:(@\S+)\s+)?[^#@\s]\S*\s+(\S+)\s+(\S+)/.exec(line) ?? [];
    return type && base64 ? [{ file, marker, type, base64 }] : [];
  });
}

/** The known kinds of key come first. Otherwise a host known by its RSA key would show another, and be refused. */
export function hostKeyAlgorithms(known: readonly KnownKey[]): string[] {
  const rsa = ["rsa-sha2-512", "rsa-sha2-256"];
  const supported = ["ssh-ed25519", "ecdsa-sha2-nistp256", "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp521", ...rsa];
  const isKnown = (algorithm: string): boolean =>
    known.some(({ marker, type }) => !marker && type === (rsa.includes(algorithm) ? "ssh-rsa" : algorithm));
  return [...supported.filter(isKnown), ...supported.filter((algorithm) => !isKnown(algorithm))];
}

/** Gives the reason to refuse the key, if there is one. */
export function checkHostKey(config: SshConfig, known: readonly KnownKey[], key: Buffer): BlockyardError | undefined {
  const equal = known.filter(({ base64 }) => base64 === key.toString("base64"));
  const shown = `SHA256:${createHash("sha256").update(key).digest("base64").replace(/=+$/, "")}`;
  const revoked = equal.find(({ marker }) => marker === "@revoked");
  if (revoked) return revokedKey(config.alias, `${shown}, in ${revoked.file}`);
  if (equal.some(({ marker }) => !marker)) return undefined;
  const other = known.find(({ marker }) => !marker);
  if (other) return changedKey(config.alias, shown, shellJoin(["ssh-keygen", "-f", other.file, "-R", config.keyName]));
  if (known.some(({ marker }) => marker === "@cert-authority")) {
    const problem = `${config.alias} is known only by a certificate authority, which the built-in client cannot check`;
    return new BlockyardError("HOST_KEY_REFUSED", `${problem}. Set \`client: openssh\` under \`ssh\``);
  }
  return unknownKey(config.alias, shown);
}

export function unknownKey(host: string, fingerprint: string | undefined): BlockyardError {
  const problem = `The host key of ${host}${fingerprint ? ` (${fingerprint})` : ""} is not in known_hosts`;
  const remedy = `Run \`ssh ${host}\` once, and accept the key if it is the one that the site publishes`;
  return new BlockyardError("HOST_KEY_REFUSED", `${problem}, so nothing was sent. ${remedy}`);
}

export function changedKey(host: string, fingerprint: string, removal: string): BlockyardError {
  const problem = `The host key of ${host} has changed (it is now ${fingerprint}), so nothing was sent`;
  const remedy = `If the site confirms the new key, run \`${removal}\` and then \`ssh ${host}\` once`;
  return new BlockyardError("HOST_KEY_REFUSED", `${problem}. Someone may be intercepting the connection. ${remedy}`);
}

export function revokedKey(host: string, where: string): BlockyardError {
  const problem = `The host key of ${host} is marked as revoked (${where}), so nothing was sent`;
  return new BlockyardError("HOST_KEY_REFUSED", `${problem}. Tell the site's administrators`);
}
