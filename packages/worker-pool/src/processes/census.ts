import { nowMs } from "../clock.js";
import { ProcTable } from "./proc-table.js";
import { PsTable } from "./ps-table.js";
import type { ChildList, ProcessInfo, ProcessTable } from "./table.js";

/** Workers that end together share one listing of the machine's processes. */
const LISTING_LASTS_MS = 200;

/** A worker's first process, which leads a session, and all that it has started. */
export interface Family {
  readonly root: number;
  readonly mark: string;
  /** What starts the tasks, where the root does not run them itself. `shell` is its parent. */
  launcher?: { readonly pid: number; readonly shell: number; readonly children: ChildList };
  /** Includes the root. Some may have ended since they were seen. */
  readonly members: Map<number, Member>;
}

export interface Member extends ProcessInfo {
  /** Started while the worker warmed up, or by such a process: it belongs to no task. */
  resident: boolean;
}

/** Knows which processes belong to which worker. */
export class Census {
  readonly table: ProcessTable;

  readonly #families = new Map<number, Family>();
  /** Only init, or one of this process's ancestors, can take in its orphans. */
  readonly #adopters = new Set<number>([1]);
  /** Of the launchers that have been given a task since the last look for strays. */
  readonly #launching = new Set<ChildList>();
  #listedAtMs = 0;

  constructor(table: ProcessTable = process.platform === "linux" ? new ProcTable() : new PsTable()) {
    this.table = table;
    for (let pid = process.ppid; pid > 1 && !this.#adopters.has(pid); pid = table.some([pid])[0]?.parent ?? 0) {
      this.#adopters.add(pid);
    }
  }

  enrol(root: number, mark: string): Family {
    const family = { root, mark, members: new Map() };
    this.#families.set(root, family);
    return family;
  }

  appoint(family: Family, launcher: number, shell: number): void {
    family.launcher = { pid: launcher, shell, children: this.table.childrenOf(launcher) };
  }

  /**
   * The family's launcher is about to start a task. Other families' looks for strays will pass over its first process,
   * since the kernel makes them wait to read about one that is loading its program.
   */
  expectTask({ launcher }: Family): void {
    if (launcher) this.#launching.add(launcher.children);
  }

  forget(family: Family): void {
    if (family.launcher) this.#launching.delete(family.launcher.children);
    family.launcher?.children.close();
    family.launcher = undefined;
    if (this.#families.get(family.root) === family) this.#families.delete(family.root);
  }

  /** Finds a command's orphans on a system that tells neither a process's session nor its variables. */
  adoptGroup(family: Family, group: number): void {
    for (const info of this.table.all()) {
      if (info.group === group) family.members.set(info.pid, { ...info, resident: false });
    }
  }

  /** The family's members that are alive now. The root is left out, since its parent hears when it ends. */
  descendants(family: Family, thorough = false): Member[] {
    const passedOver = this.table.some(family.launcher?.children.read() ?? []);
    this.#assign([...passedOver, ...this.table.recent()]);
    if (thorough && nowMs() - this.#listedAtMs > LISTING_LASTS_MS) {
      this.#assign(this.table.all());
      this.#listedAtMs = nowMs();
    }
    return this.#living(family, ({ pid }) => pid !== family.root);
  }

  /** What is alive, between tasks, that belongs to neither the worker nor its warming up. */
  strays(family: Family): Member[] {
    const { root, launcher } = family;
    if (launcher) this.#launching.delete(launcher.children);
    this.#assign(this.table.recent(this.#launching));
    this.#launching.clear();
    return this.#living(
      family,
      ({ pid, resident }) => !resident && pid !== root && pid !== launcher?.pid && pid !== launcher?.shell,
    );
  }

  #living(family: Family, chosen: (member: Member) => boolean): Member[] {
    const known = [...family.members.values()].filter(chosen);
    if (known.length === 0) return known;
    const alive = new Map(this.table.some(known.map(({ pid }) => pid)).map((info) => [info.pid, info]));
    return known.flatMap((member) => {
      const info = alive.get(member.pid);
      if (info?.started === member.started) return Object.assign(member, info);
      family.members.delete(member.pid);
      return [];
    });
  }

  #assign(processes: ProcessInfo[]): void {
    // Parents come before their children.
    for (const info of processes.sort((a, b) => a.started - b.started || a.pid - b.pid)) {
      if (info.parent === process.pid && !this.#families.has(info.pid)) continue;
      const family = this.#familyOf(info);
      if (!family || family.members.get(info.pid)?.started === info.started) continue;
      family.members.set(info.pid, { ...info, resident: family.members.get(info.parent)?.resident ?? false });
    }
  }

  #familyOf(info: ProcessInfo): Family | undefined {
    const led = this.#families.get(info.session) ?? this.#families.get(info.group) ?? this.#families.get(info.parent);
    if (led) return led;
    // The mark alone is not enough: a job that a task submits inherits it, and may land on this node.
    const mark = this.#adopters.has(info.parent) ? this.table.markOf(info.pid) : undefined;
    for (const family of this.#families.values()) {
      if (family.mark === mark || this.#isChildOf(info, family)) return family;
    }
    if (!this.table.quick || this.#adopters.has(info.parent)) return undefined;
    // Its parent may be a task's first process, which was passed over, or may have ended since `info` was read.
    const [parent] = this.table.some([info.parent]);
    if (parent) return this.#families.get(parent.session);
    const [orphan] = this.table.some([info.pid]);
    return orphan && orphan.parent !== info.parent ? this.#familyOf(orphan) : undefined;
  }

  #isChildOf(info: ProcessInfo, family: Family): boolean {
    const parent = family.members.get(info.parent);
    // The member may have ended, and its pid gone to a stranger.
    return parent !== undefined && (!this.table.quick || this.table.some([parent.pid])[0]?.started === parent.started);
  }
}
