import { offerNode } from "@blockyard/core/engine";
import { slotEnvironment, slotNotice } from "@blockyard/core/resources";
import { expect, test } from "vitest";
import { SCHEDULERS } from "../../../app/src/config/schedulers.js";
import { fillNode, type WorkerOptions, workersOf } from "../../../core/test/resources/samples.js";
import { probeNode } from "../../src/probe/probe.js";
import { type Files, machineOf, nvidiaFiles, Processor } from "./machines.js";

const BESIDE_A_DISPLAY = {
  "bin/nvidia-smi": `#!/bin/sh
echo 'GPU 0: NVIDIA T400 (UUID: GPU-aaaa-1111)'; echo 'GPU 1: NVIDIA A100 (UUID: GPU-bbbb-2222)'`,
};

async function offered(files: Files, env: Files, options: WorkerOptions) {
  const probe = await probeNode(SCHEDULERS, machineOf({ ...new Processor(4).files(), ...files }, env));
  const offer = offerNode(probe, {
    schedulers: SCHEDULERS,
    name: "n",
    layout: { nodes: 1, hints: {} },
    workers: workersOf(options),
  });
  return { ...offer, slots: offer.problem ? [] : fillNode(offer.node, options) };
}

/** The card that CUDA gives a task, where the A100 is the faster. */
function cardOf({ CUDA_VISIBLE_DEVICES: id = "", CUDA_DEVICE_ORDER: order }: Files): string | undefined {
  if (id.startsWith("GPU-")) return id.startsWith("GPU-b") ? "A100" : "T400";
  return (order === "PCI_BUS_ID" ? ["T400", "A100"] : ["A100", "T400"])[Number(id)];
}

test.each([
  ["by its UUID", {}, "GPU-bbbb-2222"],
  ["by the start of its UUID", {}, "GPU-bbbb"],
  ["by nvidia-smi's number", {}, 1],
  ["by its UUID among those that Slurm grants", { SLURM_JOB_ID: "1", CUDA_VISIBLE_DEVICES: "0,1" }, "GPU-bbbb"],
  ["by the user's own CUDA_VISIBLE_DEVICES", { CUDA_VISIBLE_DEVICES: "0" }, 0],
])("a card beside a display card is the one that was named %s", async (_, env, name) => {
  const { node, slots } = await offered(BESIDE_A_DISPLAY, env, { availableAccelerators: [name] });
  expect(slots.map((slot) => cardOf(slotEnvironment(node, slot)))).toEqual(["A100"]);
});

test("a UUID is not guessed from numbers in CUDA's own order", async () => {
  const env = { CUDA_VISIBLE_DEVICES: "0,1" };
  const { problem } = await offered(BESIDE_A_DISPLAY, env, { availableAccelerators: ["GPU-bbbb"] });
  expect(problem).toContain("available_accelerators names GPU-bbbb");
});

test("an inherited id that the node lacks is reported, and not offered", async () => {
  const { node, notices } = await offered(nvidiaFiles(["0-1", "2-3"]), { CUDA_VISIBLE_DEVICES: "1,3,0" }, {});
  expect(node.gpus.map(({ id }) => id)).toEqual(["1"]);
  expect(notices.join()).toContain("CUDA_VISIBLE_DEVICES=1,3,0 names 3, which a node lacks (nvidia-smi shows 2)");
});

test("several MIG instances for one task get a notice, and one does not", async () => {
  const instances = [0, 1].map((i) => `  MIG 1g.5gb Device ${i}: (UUID: MIG-${i}abc)`);
  const noticesOf = async (gpusPerWorker: number): Promise<unknown[]> =>
    (await offered(nvidiaFiles(["0-3"], instances), {}, { gpusPerWorker })).slots.map(slotNotice);
  expect(await noticesOf(2)).toEqual([expect.stringContaining("may see only one")]);
  expect(await noticesOf(1)).toEqual([undefined, undefined]);
});
