import { type Environment, type Gpu, type GpuVendor, isCalled, type Probe } from "@blockyard/core/resources";
import { amdDevices, type Devices, intelDevices, nvidiaDevices } from "./devices.js";
import type { Machine } from "./machine.js";

export interface GpuFindings extends Pick<Probe, "gpuVendor" | "inheritedGpus" | "foundGpus" | "notices"> {
  readonly source: string;
}

/** The variables that limit each vendor's devices, in the order in which its runtime heeds them. */
const FILTERS: Record<GpuVendor, readonly string[]> = {
  nvidia: ["CUDA_VISIBLE_DEVICES"],
  amd: ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"],
  intel: ["ZE_AFFINITY_MASK"],
  unknown: ["CUDA_VISIBLE_DEVICES"],
};

export async function probeGpus(machine: Machine, inJob: boolean): Promise<GpuFindings> {
  const { env } = machine;
  const vendors = [await nvidiaDevices(machine), amdDevices(machine), intelDevices(machine)];
  const found = vendors.find(({ gpus }) => gpus.length > 0);
  const gpuVendor = found?.vendor ?? vendorByVariable(env);
  const foundGpus = found?.gpus ?? [];
  const notices = vendors.flatMap((devices) => devices.notices);

  const variable = FILTERS[gpuVendor].find((name) => env[name] !== undefined);
  if (variable === undefined) return { gpuVendor, foundGpus, notices, source: found?.source ?? "none found" };

  let ids = parseDeviceList(env[variable] ?? "");
  if (variable === "ROCR_VISIBLE_DEVICES") ids = narrowedByHip(ids, env);
  const mode = env.ZE_FLAT_DEVICE_HIERARCHY;
  if (gpuVendor === "intel" && mode !== "COMPOSITE" && ids.some((id) => id.includes("."))) {
    notices.push(
      `ZE_AFFINITY_MASK names tiles as card.tile, which ZE_FLAT_DEVICE_HIERARCHY=${mode ?? "FLAT (the default)"} ` +
        "does not allow. Tasks run with COMPOSITE; export that in worker_init, or number the tiles from 0",
    );
  }
  const lacking = found ? ids.findIndex((id) => lacks(found, id)) : -1;
  if (lacking >= 0) {
    notices.push(
      `${variable}=${env[variable]} names ${ids[lacking]}, which a node lacks (${found?.source} shows ${foundGpus.length}). ` +
        "A launcher may have copied another node's value: check launcher and worker_init",
    );
    // The runtimes stop there too.
    ids = ids.slice(0, lacking);
  }
  // A scheduler numbers cards as nvidia-smi does. A user who has set the variable means CUDA's own numbers.
  const unknownCards = found?.reordered && !inJob && ids.some((id) => /^\d+$/.test(id));
  if (unknownCards) {
    notices.push(
      `${variable} holds numbers on a node with GPUs of several models, which CUDA numbers fastest first. ` +
        "Use UUIDs, or export CUDA_DEVICE_ORDER=PCI_BUS_ID to get the numbers that nvidia-smi shows",
    );
  }
  const inheritedGpus = ids.map((id) => describe(id, unknownCards ? [] : foundGpus));
  return { gpuVendor, inheritedGpus, foundGpus, notices, source: `${variable}=${env[variable]}` };
}

/** Slurm sets every vendor's variable unless it is told the vendor, so CUDA's beside the others proves nothing. */
function vendorByVariable(env: Environment): GpuVendor {
  if (env.HIP_VISIBLE_DEVICES !== undefined) return "amd";
  if (env.CUDA_VISIBLE_DEVICES !== undefined) return "unknown";
  if (env.ROCR_VISIBLE_DEVICES !== undefined) return "amd";
  return env.ZE_AFFINITY_MASK === undefined ? "unknown" : "intel";
}

/** The runtimes stop at the first entry that is no device, which is how `-1` and Slurm's `NoDevFiles` hide them all. */
export function parseDeviceList(text: string): string[] {
  const ids = text.split(",").map((id) => id.trim());
  const end = ids.findIndex((id) => /^(|-\d+|NoDevFiles|none|void)$/i.test(id));
  return [...new Set(end < 0 ? ids : ids.slice(0, end))];
}

/** HIP's list holds positions in ROCr's, unless it is only a scheduler's copy of it. */
function narrowedByHip(ids: string[], env: Environment): string[] {
  const hip = env.HIP_VISIBLE_DEVICES ?? env.CUDA_VISIBLE_DEVICES;
  if (hip === undefined || hip === env.ROCR_VISIBLE_DEVICES) return ids;
  return parseDeviceList(hip).flatMap((position) => ids[Number(position)] ?? []);
}

/** Only where the listing settles it: not for Intel's tiles, AMD's UUIDs or a node with MIG, which have other names. */
function lacks({ vendor, gpus }: Devices, id: string): boolean {
  if (vendor === "intel" || gpus.some((gpu) => gpu.id.startsWith("MIG-"))) return false;
  const judged = vendor === "nvidia" ? /^(\d+$|GPU-)/ : /^\d+$/;
  return judged.test(id) && !gpus.some((gpu) => isCalled(gpu, id));
}

/** An inherited id stays as it was written, and gains what the hardware says about it. */
function describe(id: string, found: readonly Gpu[]): Gpu {
  const known = found.find((gpu) => isCalled(gpu, id)) ?? found.find((gpu) => gpu.id === `${id}.0`);
  return { ...known, id };
}
