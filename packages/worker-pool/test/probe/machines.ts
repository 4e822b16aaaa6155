import { join } from "node:path";
import { formatCpuList, positions } from "@blockyard/core/resources";
import { tempDir } from "../../../../tests/helpers.js";
import { localMachine, type Machine } from "../../src/probe/machine.js";

/** Paths under a machine's root. Those under bin/ are the only programs that it has. */
export type Files = Record<string, string>;

export function machineOf(files: Files, env: Files = {}): Machine {
  const root = tempDir(files);
  return localMachine(root, { ...env, PATH: join(root, "bin") });
}

export function range(from: number, length: number): number[] {
  return positions(length).map((i) => from + i);
}

/** Linux on x86: the sibling thread of core c is c + `cores`, and NUMA domains are equal runs of cores. */
export class Processor {
  readonly cores: number;
  readonly threads: number;
  readonly domains: number;

  constructor(cores: number, threads = 1, domains = 1) {
    [this.cores, this.threads, this.domains] = [cores, threads, domains];
  }

  cpus(cores: readonly number[]): string {
    return formatCpuList(cores.flatMap((core) => positions(this.threads).map((thread) => core + thread * this.cores)));
  }

  domain(numa: number): string {
    const size = this.cores / this.domains;
    return this.cpus(range(numa * size, size));
  }

  /** A 512 GiB host, seen by a process that may run on `mask`. */
  files(mask: string = this.cpus(positions(this.cores))): Files {
    const siblings = positions(this.cores * this.threads).map((cpu) => [
      `sys/devices/system/cpu/cpu${cpu}/topology/thread_siblings_list`,
      `${this.cpus([cpu % this.cores])}\n`,
    ]);
    const domains = positions(this.domains).map((n) => [`sys/devices/system/node/node${n}/cpulist`, this.domain(n)]);
    return {
      "bin/taskset": "#!/bin/sh\n",
      "proc/self/status": `Name:\tnode\nCpus_allowed:\tff\nCpus_allowed_list:\t${mask}\nMems_allowed_list:\t0\n`,
      "proc/meminfo": `MemTotal:       ${512 * 1024 ** 2} kB\nMemFree:         1024 kB\n`,
      "sys/devices/system/cpu/online": this.cpus(positions(this.cores)),
      ...Object.fromEntries([...siblings, ...domains]),
    };
  }
}

function echo(lines: readonly string[]): string {
  return lines.map((line) => `echo '${line}'`).join("; ");
}

/** One card for each entry, which is the list of CPUs near it. `below` are lines listed under the first. */
export function nvidiaFiles(near: readonly string[], below: readonly string[] = []): Files {
  const listing = near.flatMap((_, i) => [`GPU ${i}: NVIDIA A100-SXM4-40GB (UUID: GPU-${i}abc)`, ...(i ? [] : below)]);
  const buses = near.map((_, i) => `GPU-${i}abc, 00000000:${i}C:00.0`);
  return {
    "bin/nvidia-smi": `#!/bin/sh\nif [ "$1" = -L ]; then ${echo(listing)}; else ${echo(buses)}; fi\n`,
    ...Object.fromEntries(near.map((cpus, i) => [`sys/bus/pci/devices/0000:${i}c:00.0/local_cpulist`, cpus])),
  };
}

/** The driver lists the processor's four domains first, so GPUs run past node 9. */
export function amdFiles(near: readonly string[]): Files {
  const node = (n: number): string => `sys/class/kfd/kfd/topology/nodes/${n}/properties`;
  return Object.fromEntries([
    ...positions(4).map((n) => [node(n), "cpu_cores_count 32\nsimd_count 0\ndrm_render_minor 0\n"]),
    ...near.flatMap((cpus, i) => [
      [node(4 + i), `cpu_cores_count 0\nsimd_count 440\ndrm_render_minor ${128 + i}\n`],
      [`sys/class/drm/renderD${128 + i}/device/local_cpulist`, cpus],
    ]),
  ]);
}

/** Cards of two tiles, after the board's own display adapter. */
export function intelFiles(near: readonly string[], tileFolder = "gt/gt"): Files {
  const cards = near.flatMap((cpus, i) =>
    Object.entries({
      "device/vendor": "0x8086\n",
      "device/uevent": `DRIVER=i915\nPCI_SLOT_NAME=000${i}:18:00.0\n`,
      "device/local_cpulist": cpus,
      [`${tileFolder}0/id`]: "0",
      [`${tileFolder}1/id`]: "1",
    }).map(([name, text]) => [`sys/class/drm/card${i + 1}/${name}`, text]),
  );
  return { "sys/class/drm/card0/device/vendor": "0x1a03\n", ...Object.fromEntries(cards) };
}
