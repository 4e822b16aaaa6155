import { posix } from "node:path";
import { positive } from "@blockyard/core/resources";
import type { Machine } from "./machine.js";

interface CgroupLimit {
  readonly amount: number;
  /** The file that sets it. */
  readonly path: string;
}

/** The folders of this process's cgroup for a controller, from its own up to the root, in either version. */
function cgroupFolders(machine: Machine, controller: "cpu" | "memory" | "pids"): string[] {
  const mounts = (machine.read("/proc/self/mountinfo") ?? "").split("\n").map((line) => {
    const [mount = "", filesystem = ""] = line.split(" - ");
    const [, , , root = "/", point = ""] = mount.split(" ");
    const [type, , options = ""] = filesystem.split(" ");
    return { root, point, type, controllers: options.split(",") };
  });
  return (machine.read("/proc/self/cgroup") ?? "").split("\n").flatMap((line) => {
    const [, controllers, path] = /^\d+:([^:]*):(.*)$/.exec(line) ?? [];
    if (path === undefined || (controllers && !controllers.split(",").includes(controller))) return [];
    const mount = mounts.find((mount) =>
      controllers ? mount.type === "cgroup" && mount.controllers.includes(controller) : mount.type === "cgroup2",
    );
    if (!mount) return [];
    // A container mounts only its own part of the tree, yet may be told its path from the host's root.
    const inside = posix.relative(mount.root, path);
    const names = inside.startsWith("..") ? [] : inside.split("/").filter(Boolean);
    return [...names.map((_, up) => posix.join(mount.point, ...names.slice(0, names.length - up))), mount.point];
  });
}

/** In MiB. A parent's limit binds as much as the process's own. */
export function memoryLimit(machine: Machine): CgroupLimit | undefined {
  const paths = cgroupFolders(machine, "memory").flatMap((folder) =>
    ["memory.max", "memory.high", "memory.limit_in_bytes"].map((file) => `${folder}/${file}`),
  );
  return tightest(paths.map((path) => ({ path, amount: Math.floor(readNumber(machine, path) / 2 ** 20) })));
}

/** In cores. */
export function cpuQuota(machine: Machine): CgroupLimit | undefined {
  return tightest(
    cgroupFolders(machine, "cpu").flatMap((folder) => {
      const [quota, period] = (machine.read(`${folder}/cpu.max`) ?? "").split(" ");
      const v1 = `${folder}/cpu.cfs_quota_us`;
      return [
        { path: `${folder}/cpu.max`, amount: Number(quota) / Number(period) },
        { path: v1, amount: readNumber(machine, v1) / readNumber(machine, `${folder}/cpu.cfs_period_us`) },
      ];
    }),
  );
}

/** Each counts the processes under its own folder, so any of them may be met first. */
export function pidsLimits(machine: Machine): CgroupLimit[] {
  const paths = cgroupFolders(machine, "pids").map((folder) => `${folder}/pids.max`);
  return paths.map((path) => ({ path, amount: readNumber(machine, path) })).filter(({ amount }) => amount > 0);
}

function readNumber(machine: Machine, path: string): number {
  return positive(machine.read(path)) ?? Number.NaN;
}

/** What is absent or unlimited has come out as NaN. */
function tightest(limits: readonly CgroupLimit[]): CgroupLimit | undefined {
  return limits.filter(({ amount }) => amount > 0).sort((a, b) => a.amount - b.amount)[0];
}
