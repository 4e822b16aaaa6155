import { homedir } from "node:os";
import { sshSchema } from "@blockyard/core/providers";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseSshConfig } from "../../src/ssh/config.js";
import { checkHostKey, hostKeyAlgorithms, parseKnownKeys } from "../../src/ssh/known-hosts.js";

const PRINTED = `user ada
hostname login.example.org
port 2222
batchmode no
identitiesonly yes
pubkeyauthentication true
passwordauthentication no
kbdinteractiveauthentication yes
identityagent $MY_AGENT
identityfile ~/.ssh/%r@%h
globalknownhostsfile /etc/ssh/ssh_known_hosts
userknownhostsfile /home/a b/known /home/a b/known2
hostkeyalgorithms ssh-ed25519-cert-v01@openssh.com,ssh-ed25519,rsa-sha2-512,rsa-sha2-256
connecttimeout none
proxyjump a@b:2,c
`;
const config = parseSshConfig("big", PRINTED, { MY_AGENT: "/agent" });

test("what ssh prints is read as ssh means it", () => {
  expect(config).toMatchObject({
    keyName: "[login.example.org]:2222",
    identityFiles: [`${homedir()}/.ssh/ada@login.example.org`],
    knownHostsFiles: ["/home/a b/known", "/home/a b/known2", "/etc/ssh/ssh_known_hosts"],
    agent: "/agent",
    methods: ["publickey", "keyboard-interactive"],
    jumps: ["a@b:2", "c"],
    connectTimeoutMs: 15_000,
  });
  expect(parseSshConfig("h", "identityagent none", { SSH_AUTH_SOCK: "/a" }).agent).toBeUndefined();
  expect(parseSshConfig("h", "userknownhostsfile none", {}).knownHostsFiles).toEqual([]);
  expect(parseSshConfig("h", "", { SSH_AUTH_SOCK: "/a" }).agent).toBe("/a");
});

test("the order of the lines, and settings that we do not know, change nothing", () => {
  const lines = PRINTED.split("\n");
  const shuffled = fc.shuffledSubarray(lines, { minLength: lines.length });
  const property = fc.property(shuffled, fc.array(fc.string()), (known, others) => {
    const text = [...others.map((other) => `userx${other}`), ...known].join("\n");
    expect(parseSshConfig("big", text, { MY_AGENT: "/agent" })).toEqual(config);
  });
  fc.assert(property, { seed: 1 });
});

const key = Buffer.from("the key");
const line = `h ssh-ed25519 ${key.toString("base64")}`;

const listing = (text: string, name = config.keyName) => ({ name, keys: parseKnownKeys("kh", text) });

test.each([
  [`# Host h found: line 1\n${line} a comment\r\n`, undefined],
  [`h ssh-rsa AAAA\n${line}`, undefined],
  ["", /not in known_hosts.*ssh big/],
  [`# ${line}`, /not in known_hosts/],
  ["h ssh-ed25519 AAAA", /has changed.*ssh-keygen -f kh -R '\[login.example.org\]:2222'/],
  [`${line}\n@revoked ${line}`, /revoked/],
  [`@cert-authority ${line}`, /client: openssh/],
])("with %j known", (text, refusal) => {
  const error = checkHostKey(config, { byName: listing(text) }, key);
  expect(error?.message).toEqual(refusal && expect.stringMatching(refusal));
});

test("no key passes but the one that is listed", () => {
  const bytes = fc.uint8Array({ minLength: 1, maxLength: 2, max: 3 }).map((array) => Buffer.from(array));
  const property = fc.property(bytes, bytes, (listed, shown) => {
    const known = { byName: listing(`|1|salt|hash ssh-ed25519 ${listed.toString("base64")}`) };
    return (checkHostKey(config, known, shown) === undefined) === listed.equals(shown);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test.each([
  ["", undefined],
  [line, undefined],
  ["h ssh-ed25519 AAAA", /has changed.*-R 192.0.2.1/],
])("with the name known, and %j known of its address", (text, refusal) => {
  const error = checkHostKey(config, { byName: listing(line), byAddress: listing(text, "192.0.2.1") }, key);
  expect(error?.message).toEqual(refusal && expect.stringMatching(refusal));
});

test("a host is asked only for the kinds of key that the settings allow, and first for the one that it is known by", () => {
  const algorithms = hostKeyAlgorithms(config, listing("h ssh-rsa AAAA").keys);
  expect(algorithms).toEqual(["rsa-sha2-512", "rsa-sha2-256", "ssh-ed25519"]);
});

test("a host cannot be an option of ssh", () => {
  expect(sshSchema.safeParse({ host: "-v" }).success).toBe(false);
});
