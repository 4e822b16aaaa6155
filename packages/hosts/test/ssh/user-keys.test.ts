import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import ssh2 from "ssh2";
import { expect, test } from "vitest";
import { tempDir } from "../../../../tests/helpers.js";
import { parseSshConfig } from "../../src/ssh/config.js";
import type { Login } from "../../src/ssh/login.js";
import { listUserKeys } from "../../src/ssh/user-keys.js";

test("a locked key file gives its public half with no passphrase, and when cut short gives no other key", async () => {
  const path = join(tempDir(), "key");
  const config = parseSshConfig("host", `identityfile ${path}`, {});
  const login = { attended: false } as Login;
  const publicHalfOf = async (text: string) => {
    writeFileSync(path, text);
    const [identity] = await listUserKeys(config, login, new Map());
    const key = await identity?.publicKey().catch(() => undefined);
    return key?.getPublicSSH().toString("base64");
  };
  const cipher = fc.constantFrom("aes128-ctr", "aes256-ctr", "aes256-gcm@openssh.com");
  const property = fc.asyncProperty(cipher, fc.string(), fc.nat(), async (cipher, comment, cut) => {
    const pair = ssh2.utils.generateKeyPairSync("ecdsa", { bits: 256, passphrase: "x", cipher, comment, rounds: 1 });
    const expected = pair.public.split(" ")[1];
    expect(await publicHalfOf(pair.private)).toBe(expected);
    expect([expected, undefined]).toContain(await publicHalfOf(pair.private.slice(0, cut % pair.private.length)));
  });
  await fc.assert(property, { seed: 1, numRuns: 30 });
});
