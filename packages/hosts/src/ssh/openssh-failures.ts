import { BlockyardError } from "@blockyard/core";
import { changedKey, noCommonKeyType, revokedKey, unknownKey } from "./key-refusals.js";
import { endedEarly, NOBODY_TO_ASK, unreachable } from "./login.js";

/** ssh exits with 255 for all of its own failures, so only its words tell them apart. */
export function explainExit(host: string, exitCode: number | null, stderr: string, couldAsk: boolean): BlockyardError {
  const lines = stderr.split("\n").filter(Boolean);
  if (exitCode !== 255 && exitCode !== null) return endedEarly(host, stderr);
  if (/REVOKED HOST KEY|revoked by file/.test(stderr)) return revokedKey(host, "in known_hosts or RevokedHostKeys");
  if (/no matching host key type/.test(stderr)) return noCommonKeyType(host);
  if (/Host key verification failed/.test(stderr)) {
    if (!/has changed/i.test(stderr)) return unknownKey(host, undefined);
    const removal =
      /ssh-keygen -f .*/.exec(stderr)?.[0] ?? `ssh-keygen -R ${/key for (\S+) has changed/.exec(stderr)?.[1] ?? host}`;
    return changedKey(host, fingerprintIn(stderr) ?? "another", removal);
  }
  const refusal = lines.find((line) => /Permission denied \(|Too many authentication failures/.test(line));
  if (refusal) {
    const message = [`${host} refused the login (${refusal.replace(/\.$/, "")})`, ...(couldAsk ? [] : [NOBODY_TO_ASK])];
    return new BlockyardError("LOGIN_FAILED", `${message.join(". ")}. Check that \`ssh ${host}\` works`);
  }
  return unreachable(host, lines.slice(-3).join("; ").replace(/\.$/, "") || "the connection was closed");
}

export function fingerprintIn(text: string): string | undefined {
  return /SHA256:[\w+/]+/.exec(text)?.[0];
}
