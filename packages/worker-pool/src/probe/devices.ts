import type { Gpu, GpuVendor } from "@blockyard/core/resources";
import { readCpus } from "./cores.js";
import { type Machine, numbered } from "./machine.js";

/** One vendor's devices, in the order in which its runtime numbers them. */
export interface Devices {
  readonly vendor: GpuVendor;
  readonly gpus: Gpu[];
  readonly source: string;
  readonly notices: string[];
  /** Whether the runtime, left to itself, may number them otherwise. */
  readonly reordered?: boolean;
}

const DRM = "/sys/class/drm";
const KFD = "/sys/class/kfd/kfd/topology/nodes";
const INTEL = "0x8086";
/** Where Intel's integrated graphics always sit. */
const INTEGRATED = "0000:00:02.0";

function nearTo(machine: Machine, deviceFolder: string): Pick<Gpu, "nearCpus"> {
  const nearCpus = readCpus(machine, `${deviceFolder}/local_cpulist`);
  return nearCpus.length > 0 ? { nearCpus } : {};
}

export async function nvidiaDevices(machine: Machine): Promise<Devices> {
  const none: Devices = { vendor: "nvidia", gpus: [], source: "nvidia-smi", notices: [] };
  // Only the listing shows MIG instances, and only the query shows bus addresses.
  const listing = await machine.run("nvidia-smi", ["-L"]);
  if (listing.type === "missing") return none;
  if (listing.type === "failed") {
    // The tool is often installed on nodes that have no device, and fails there as a matter of course.
    const hasDriver = machine.list("/proc/driver/nvidia/gpus").length > 0 && !/no devices/i.test(listing.message);
    return { ...none, notices: hasDriver ? [`nvidia-smi failed, so it found no GPUs: ${listing.message}`] : [] };
  }
  const addresses = await nvidiaAddresses(machine);

  const models = new Set<string>();
  const gpus = listing.stdout.split(/^(?=GPU \d)/m).flatMap((card): Gpu[] => {
    const [, index, model = "", uuid = ""] = /^GPU (\d+): (.*) \(UUID: (\S+)\)/.exec(card) ?? [];
    if (index === undefined) return [];
    models.add(model);
    const address = addresses.get(uuid);
    const near = address ? nearTo(machine, `/sys/bus/pci/devices/${address}`) : {};
    const instances = [...card.matchAll(/^\s+MIG .*\(UUID: (\S+)\)/gm)].map(([, id = ""]) => ({ id, ...near }));
    return instances.length > 0 ? instances : [{ id: index, aliases: [uuid], ...near }];
  });
  return { ...none, gpus, reordered: models.size > 1 && machine.env.CUDA_DEVICE_ORDER !== "PCI_BUS_ID" };
}

/** Each card's PCI address as sysfs spells it, by UUID. */
async function nvidiaAddresses(machine: Machine): Promise<Map<string, string>> {
  const query = await machine.run("nvidia-smi", ["--query-gpu=uuid,pci.bus_id", "--format=csv,noheader"]);
  const addresses = new Map<string, string>();
  if (query.type !== "output") return addresses;
  for (const [, uuid = "", address = ""] of query.stdout.matchAll(/^(\S+), *(\S+)/gm)) {
    // The tool pads the PCI domain to eight digits, and sysfs to four.
    addresses.set(uuid, address.toLowerCase().replace(/^0{1,4}(?=\w{4,}:)/, ""));
  }
  return addresses;
}

/** The kernel refuses to describe a device that a cgroup hides, and ROCm numbers those that are left. */
export function amdDevices(machine: Machine): Devices {
  const gpus = numbered(machine, KFD, "")
    .map((node) => machine.read(`${KFD}/${node}/properties`) ?? "")
    .filter((properties) => /^simd_count [1-9]/m.test(properties))
    .map((properties, index) => {
      const minor = /^drm_render_minor (\d+)/m.exec(properties)?.[1];
      return { id: String(index), ...nearTo(machine, `${DRM}/renderD${minor}/device`) };
    });
  return { vendor: "amd", gpus, source: KFD, notices: [] };
}

/** Each tile is a device. It is named `card.tile` in COMPOSITE mode, and by a running number in the others. */
export function intelDevices(machine: Machine): Devices {
  const cards = numbered(machine, DRM, "card")
    .map((card) => `${DRM}/card${card}`)
    .filter((folder) => machine.read(`${folder}/device/vendor`) === INTEL)
    .map((folder) => ({
      folder,
      address: /^PCI_SLOT_NAME=(.*)/m.exec(machine.read(`${folder}/device/uevent`) ?? "")?.[1] ?? "",
    }))
    .filter(({ address }) => address !== INTEGRATED)
    .sort((a, b) => a.address.localeCompare(b.address));

  const composite = machine.env.ZE_FLAT_DEVICE_HIERARCHY === "COMPOSITE";
  const gpus: Gpu[] = [];
  for (const [card, { folder }] of cards.entries()) {
    // The xe driver lists tiles; i915 lists one graphics unit for each.
    const tiles =
      numbered(machine, `${folder}/device`, "tile").length || numbered(machine, `${folder}/gt`, "gt").length;
    const near = nearTo(machine, `${folder}/device`);
    if (tiles < 2) {
      gpus.push({ id: String(composite ? card : gpus.length), ...near });
      continue;
    }
    for (let tile = 0; tile < tiles; tile++) {
      const dotted = `${card}.${tile}`;
      gpus.push(composite ? { id: dotted, ...near } : { id: String(gpus.length), aliases: [dotted], ...near });
    }
  }
  return { vendor: "intel", gpus, source: DRM, notices: [] };
}
