import { parseConfig } from "@blockyard/core/config";
import type { Executor } from "@blockyard/core/engine";
import { expect, test } from "vitest";
import * as z from "zod";
import { policyOf, runOptionsFields, wireExecutors } from "../../src/config/executors.js";

function wire(executors?: unknown): Executor[] {
  return wireExecutors(parseConfig(z.strictObject(runOptionsFields), { executors }, { keys: "snake" }).executors);
}

const through = (ssh: object): object => ({ provider: { type: "slurm", ssh } });
const dialling = (keys: object): object => ({ provider: { type: "slurm", ...keys } });

test("with no executors there is one: this machine", () => {
  expect(wire().map(policyOf)).toMatchObject([
    { name: "local", hostName: "this machine", layout: { onHost: true }, scaling: { maxBlocks: 1 } },
  ]);
});

test("executors on one host share it, with their lists of files joined", () => {
  const [here, batch, cpu, gpu, scratch, other] = wire({
    here: {},
    batch: { provider: { type: "pbs" } },
    cpu: through({ host: "login", upload: ["inputs/"] }),
    gpu: through({ host: "login", upload: ["models/", "inputs/"] }),
    scratch: through({ host: "login", workdir: "/scratch" }),
    other: through({ host: "elsewhere" }),
  }).map(({ host }) => host);
  expect(batch).toBe(here);
  expect(gpu).toBe(cpu);
  expect(cpu).toMatchObject({ options: { upload: ["inputs/", "models/"] } });
  expect(new Set([here, cpu, scratch, other]).size).toBe(4);
});

test("executors may repeat or leave out what their managers dial, and differ in it between hosts", () => {
  const executors = wire({
    a: dialling({ interface: "ib0", ports: { from: 5000, to: 5001 } }),
    b: dialling({ ports: { to: 5001, from: 5000 } }),
    far: dialling({ interface: "eth0", ssh: { host: "login" } }),
  });
  expect(executors.map(({ listen }) => listen.interface)).toEqual(["ib0", undefined, "eth0"]);
});

test.each([
  [{ a: through({ host: "login" }), b: through({ host: "login", client: "openssh" }) }, /a and b share one login/],
  [{ a: dialling({ address: "10.0.0.1" }), b: dialling({ address: "10.0.0.2" }) }, /a and b .* `address`/],
  [{ a: dialling({ interface: "ib0" }), b: {}, c: dialling({ interface: "eth0" }) }, /a and c .* `interface`/],
  [{ a: dialling({ ports: { from: 5000, to: 5001 } }), b: dialling({ ports: { from: 5000, to: 5002 } }) }, /`ports`/],
  [{ "../up": {} }, /executors\.\.\.\/up: an executor's name/],
  [{}, /executors: is empty/],
  [{ a: { provider: { type: "sge" } } }, /expected local, .*slurm, .* or allocation, not "sge"/],
  [{ a: { provider: { type: "pbs", partition: "debug" } } }, /partition: .* does not apply to the type pbs/],
  [{ a: { provider: "slurm" } }, /provider: expected keys with values, not "slurm"/],
])("%j is refused", (executors, message) => {
  expect(() => wire(executors)).toThrow(message);
});
