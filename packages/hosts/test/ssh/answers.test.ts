import fc from "fast-check";
import { expect, test } from "vitest";
import { parseFacts } from "../../src/ssh/bootstrap.js";
import { parseNodeAnswer } from "../../src/ssh/host-node.js";
import { whyNoOfficialBuild } from "../../src/ssh/official-node.js";
import { explainExit } from "../../src/ssh/openssh-client.js";

const seeded = { seed: 5 };
/** What a site prints at login. */
const banner = fc.array(fc.string({ unit: "grapheme" })).map((lines) => lines.map((line) => `${line}\n`).join(""));

test("a login's facts are read after any banner", () => {
  const property = fc.property(banner, fc.domain(), fc.oneof(fc.ipV4(), fc.ipV6()), (before, hostname, address) => {
    const facts = parseFacts(`${before}/c\nglibc 2.36\n${hostname}\nLinux x86_64\n- 192.0.2.1 50000 ${address} 22`);
    expect(facts).toEqual({ cacheDir: "/c", libc: "glibc 2.36", hostname, system: "Linux x86_64", address });
  });
  fc.assert(property, seeded);
});

test("a server's address with anything added to it is dropped", () => {
  const added = fc.tuple(fc.constantFrom("%", ";", "$", "`"), fc.string()).map((parts) => parts.join(""));
  const property = fc.property(fc.oneof(fc.ipV4(), fc.ipV6()), added, (address, more) => {
    expect(parseFacts(`host\nLinux x86_64\n- 192.0.2.1 50000 ${address}${more} 22`).address).toBeUndefined();
  });
  fc.assert(property, seeded);
});

test("a Node.js is taken, wherever it lies, only if it is new enough", () => {
  const property = fc.property(banner, fc.integer({ min: 0, max: 120 }), fc.string(), (before, major, folder) => {
    const path = `/${folder}/node`;
    const expected = major >= 20 ? { path } : { problem: `${path} is version ${major}.1.0` };
    expect(parseNodeAnswer(`${before}node=${major}.1.0 ${path}`)).toEqual(expected);
  });
  fc.assert(property, seeded);
  expect(parseNodeAnswer("bash: line 3: node: command not found")).toEqual({ problem: "node: command not found" });
});

test.each([
  ["Host key verification failed.", "HOST_KEY_REFUSED", "is not in known_hosts"],
  ["Host key for hpc has changed\nHost key verification failed.", "HOST_KEY_REFUSED", "ssh-keygen -R hpc"],
  ["WARNING: REVOKED HOST KEY DETECTED!\nHost key verification failed.", "HOST_KEY_REFUSED", "revoked"],
  ["no matching host key type found. Their offer: ssh-rsa", "HOST_KEY_REFUSED", "HostKeyAlgorithms"],
  ["ada@hpc: Permission denied (publickey).", "LOGIN_FAILED", "(publickey)"],
  ["ssh: connect to host hpc port 22: Connection refused", "HOST_UNREACHABLE", "Connection refused"],
])("ssh's %j is explained after any banner", (words, code, part) => {
  const property = fc.property(banner, (before) => {
    const error = explainExit("hpc", 255, `${before}${words}\n`, true);
    expect([error.code, error.message]).toEqual([code, expect.stringContaining(part)]);
  });
  fc.assert(property, seeded);
});

test.each([
  ["Linux x86_64", "glibc 2.28", undefined],
  ["Linux aarch64", "glibc 2.100", undefined],
  ["Linux ppc64le", "glibc 2.9", expect.stringContaining("too old (glibc 2.9)")],
  ["Linux x86_64", "", expect.stringContaining("not glibc")],
  ["Linux riscv64", "glibc 2.39", expect.stringContaining("no official build")],
])("whether there is an official build for %s with %j", (system, libc, obstacle) => {
  expect(whyNoOfficialBuild(system, libc)).toEqual(obstacle);
});
