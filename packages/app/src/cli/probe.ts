import { formatMemory, plural } from "@blockyard/core";
import { snakeKeys } from "@blockyard/core/config";
import { type Offer, offerNode, shapeOf } from "@blockyard/core/engine";
import { formatCpuList, type Probe, workersSchema } from "@blockyard/core/resources";
import { probeNode } from "@blockyard/worker-pool/probe";
import type { Command } from "commander";
import { SCHEDULERS } from "../config/schedulers.js";
import { print, printJson } from "../view/text.js";
import { type Field, section } from "./section.js";

export function addProbeCommand(program: Command): void {
  program
    .command("probe")
    .description("show what a manager would find here, and where each number came from")
    .option("--json", "print the result as JSON")
    .action(async ({ json }: { json?: boolean }) => {
      const probe = await probeNode(SCHEDULERS);
      const layout = { nodes: 1, hints: {} };
      const workers = workersSchema.parse({});
      const offer = offerNode(probe, { name: probe.hostname, layout, workers, schedulers: SCHEDULERS });
      const { hostname, sources } = probe;
      const report = { hostname, ...shapeOf(offer.node), sources, notices: offer.notices, found: probe };
      await (json ? printJson(snakeKeys(report)) : print([renderProbe(probe, offer)]));
    });
}

function renderProbe(probe: Probe, { node, notices, problem }: Offer): string {
  const { hostname, cores, coreQuota, memoryMb, canPin, gpuVendor, job, sources } = probe;
  const cpus = cores.flatMap((core) => core.cpus);
  const gpus = probe.inheritedGpus ?? probe.foundGpus;
  const domains = [...new Set(cores.map(({ numa }) => numa))].map((numa) => {
    const own = cores.filter((core) => core.numa === numa).flatMap((core) => core.cpus);
    return `domain ${numa}: CPUs ${formatCpuList(own)}`;
  });
  const devices = gpus.map(
    ({ id, nearCpus }) => `device ${id}${nearCpus ? `, near CPUs ${formatCpuList(nearCpus)}` : ""}`,
  );
  const granted = [
    job?.cpus !== undefined && plural(job.cpus, "CPU"),
    job?.memoryMb !== undefined && formatMemory(job.memoryMb),
    job?.gpus !== undefined && plural(job.gpus, "GPU"),
  ].filter(Boolean);
  const fields: Field[] = [
    ["Cores", `${cores.length}, with ${plural(cpus.length, "thread")} (${sources.cores})`],
    ["CPU quota", coreQuota === undefined ? undefined : plural(coreQuota, "core")],
    ["NUMA", domains.join("\n")],
    ["Memory", `${formatMemory(memoryMb)} (${sources.memory})`],
    ["GPUs", [`${gpus.length > 0 ? `${gpus.length}, ${gpuVendor}` : "none"} (${sources.gpus})`, ...devices].join("\n")],
    ["Pinning", canPin ? "available" : "not available"],
    [
      "Job",
      job ? `${job.scheduler}${granted.length > 0 ? `, which granted ${granted.join(", ")}` : ""}` : "not inside one",
    ],
    [
      "Tasks may use",
      `${plural(node.cores.length, "core")}, ${formatMemory(node.memoryMb)}, ${plural(node.gpus.length, "GPU")}`,
    ],
    ["Note", [...notices, problem ?? ""].join("\n")],
  ];
  return section(hostname, fields);
}
