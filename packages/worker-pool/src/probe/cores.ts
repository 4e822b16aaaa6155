import { type Core, formatCpuList, parseCpuList, positions, positive } from "@blockyard/core/resources";
import { type Machine, numbered } from "./machine.js";

const CPUS = "/sys/devices/system/cpu";
const NUMA = "/sys/devices/system/node";

export function readCpus(machine: Machine, path: string): number[] {
  return parseCpuList(machine.read(path) ?? "");
}

/** The physical cores that this process may run on, by NUMA domain and then by number. */
export async function probeCores(machine: Machine): Promise<{ cores: Core[]; source: string }> {
  const mask = /^Cpus_allowed_list:\s*(\S+)/m.exec(machine.read("/proc/self/status") ?? "")?.[1];
  if (mask === undefined) return coresWithoutProc(machine);

  // A virtual machine's mask also covers the CPUs that could be plugged in later.
  const online = new Set(readCpus(machine, `${CPUS}/online`));
  const allowed = new Set(parseCpuList(mask).filter((cpu) => online.size === 0 || online.has(cpu)));
  const source = `the affinity mask ${formatCpuList([...allowed])}`;
  const domainOf = new Map<number, number>();
  for (const numa of numbered(machine, NUMA, "node")) {
    for (const cpu of readCpus(machine, `${NUMA}/node${numa}/cpulist`)) domainOf.set(cpu, numa);
  }

  const cores: Core[] = [];
  for (const cpu of allowed) {
    const siblings = readCpus(machine, `${CPUS}/cpu${cpu}/topology/thread_siblings_list`);
    const others = siblings.filter((sibling) => sibling !== cpu && allowed.has(sibling));
    // They are part of this core, so the loop must not come to them.
    for (const sibling of others) allowed.delete(sibling);
    cores.push({ cpus: [cpu, ...others], numa: domainOf.get(cpu) ?? 0 });
  }
  return { cores: cores.sort((a, b) => a.numa - b.numa), source };
}

/** macOS has no affinity masks, and tells only how many physical cores there are. */
async function coresWithoutProc(machine: Machine): Promise<{ cores: Core[]; source: string }> {
  const answer = await machine.run("/usr/sbin/sysctl", ["-n", "hw.physicalcpu"]);
  const physical = answer.type === "output" ? positive(answer.stdout.trim()) : undefined;
  const cores = positions(physical ?? machine.cpus).map((cpu) => ({ cpus: [cpu], numa: 0 }));
  return { cores, source: physical === undefined ? "the operating system's CPU count" : "sysctl hw.physicalcpu" };
}
