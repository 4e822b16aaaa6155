// Why a host key was refused, in the same words for both clients.
import { BlockyardError } from "@blockyard/core";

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

export function noCommonKeyType(host: string): BlockyardError {
  const problem = `${host} offers no kind of host key that your SSH settings allow, so nothing was sent`;
  const remedy = `Compare HostKeyAlgorithms with the offer that \`ssh ${host}\` shows. If that logs in, use \`client: openssh\``;
  return new BlockyardError("HOST_KEY_REFUSED", `${problem}. ${remedy}`);
}

export function fingerprintIn(text: string): string | undefined {
  return /SHA256:[\w+/]+/.exec(text)?.[0];
}

/** For a failure of the built-in client that the system's ssh may not have. */
export function orOpenSsh({ code, message }: BlockyardError): BlockyardError {
  return new BlockyardError(code, `${message}. If ssh logs in as things are, set \`client: openssh\``);
}
