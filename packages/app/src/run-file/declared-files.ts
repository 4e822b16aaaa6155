// Which declared files travel to and from an SSH host that has `copy_declared`.
import {
  type Campaign,
  type Choice,
  type FileLookup,
  type Group,
  type Outcomes,
  type Selection,
  wantedBy,
} from "@blockyard/campaign";
import { invalidConfig } from "@blockyard/core";
import type { Executor } from "@blockyard/core/engine";
import { isPattern, pathOf } from "@blockyard/core/protocol";
import { type RunHost, type SshOptions, staysInside } from "@blockyard/core/providers";
import { coverOf, filterOf, matchInput, type SshHost, type TransferRequest } from "@blockyard/hosts/ssh";
import { Stamper, withAncestors } from "@blockyard/hosts/system";
import type { RunFile } from "./load.js";

export interface Project {
  readonly runFile: RunFile;
  readonly campaign: Campaign;
  readonly executors: readonly Executor[];
}

type RowTest = (group: Group, row: number) => boolean;

/** Tasks are chosen anew each time that more are found, and an input goes up once for each reading of the run file. */
const uploaded = new WeakMap<RunFile, Map<SshHost, Set<string>>>();

/** As the run file has them, also for a command whose hosts have been told to transfer nothing. */
export function loginsOf({ runFile, executors }: Omit<Project, "campaign">, host: RunHost): SshOptions[] {
  const sharers = executors.filter((executor) => executor.host === host);
  return sharers.flatMap(({ name }) => runFile.options.executors[name]?.provider.ssh ?? []);
}

/** Of the tasks that pass the test and may run on the host. What lies outside `workdir` is the host's own. */
function declaredOn(project: Project, host: RunHost, kind: "inputs" | "outputs", test: RowTest): string[] {
  const names = project.executors.filter((executor) => executor.host === host).map(({ name }) => name);
  const paths = new Set<string>();
  for (const group of project.campaign.groups.filter(({ declare }) => declare)) {
    const mayRun = group.classes.map(({ options }) =>
      [options.executor ?? names].flat().some((one) => names.includes(one)),
    );
    const placeholders = new Set(group.rows.placeholders());
    for (let row = 0; row < group.rows.count; row++) {
      if (!mayRun[group.classOf(row)] || placeholders.has(row) || !test(group, row)) continue;
      for (const path of group.declare?.(row)[kind] ?? []) paths.add(path);
    }
  }
  return [...paths].filter(staysInside);
}

/** Not those of a task that last ran on another host, of which this one can only have an older version. */
export function outputsOn(project: Project, host: SshHost, outcomes?: Pick<Outcomes, "basis">): string[] {
  const elsewhere = project.executors.filter((executor) => executor.host !== host).map(({ name }) => name);
  return declaredOn(project, host, "outputs", (group, row) => {
    const ranOn = elsewhere.length > 0 ? outcomes?.basis?.(group.keyOf(row))?.executor : undefined;
    return ranOn === undefined || !elsewhere.includes(ranOn);
  });
}

/** Inputs go up before the run, so a task would read an old copy of what another host makes during it. */
function refuseHandOvers(project: Project, host: RunHost, { isChosen }: Selection): void {
  const others = new Set(project.executors.map((executor) => executor.host).filter((other) => other !== host));
  for (const [maker, reader] of [...others].flatMap((other) => [[host, other] as const, [other, host] as const])) {
    const inputs = declaredOn(project, reader, "inputs", isChosen);
    const outputs = declaredOn(project, maker, "outputs", isChosen);
    const isRead = filterOf({ include: inputs.filter(isPattern), exclude: [], paths: inputs });
    const path = outputs.find(isRead) ?? inputs.find(coverOf(outputs));
    if (path === undefined) continue;
    const problem = `${path} may be made on ${maker.name} and read on ${reader.name}, and \`copy_declared\` does not pass files between tasks`;
    throw invalidConfig(`${problem}. Give both tasks an \`executor\` on one host, or put them in two run files`);
  }
}

/** The inputs of one host's tasks, as far as this machine has them and no task makes them. */
export class DeclaredInputs {
  readonly #project: Project;
  readonly #host: SshHost;
  readonly #exclusions: readonly string[];
  /** Of the successes that are about to be judged. */
  readonly #noted = new Set<string>();
  readonly #isWanted: RowTest;
  #isMade: ((path: string) => boolean) | undefined;

  private constructor(project: Project, host: SshHost, { where, rerun }: Choice) {
    this.#project = project;
    this.#host = host;
    this.#exclusions = loginsOf(project, host).flatMap(({ upload }) => upload.filter((one) => one.startsWith("!")));
    this.#isWanted = wantedBy(project.campaign, where, rerun);
  }

  static of(project: Project, host: SshHost, choice: Choice = {}): DeclaredInputs | undefined {
    const isOn = loginsOf(project, host).some(({ copyDeclared }) => copyDeclared);
    return isOn ? new DeclaredInputs(project, host, choice) : undefined;
  }

  note(group: Group, row: number): void {
    if (!this.#isWanted(group, row)) return;
    for (const path of group.declare?.(row).inputs ?? []) if (staysInside(path)) this.#noted.add(path);
  }

  /**
   * Successes are judged on the host, so edits of their inputs go up first, or with `pretend` are made to seem so.
   * An input that the host has lost is not sent for a task that is done.
   */
  judgedBy(there: FileLookup, pretend: boolean): FileLookup {
    const { dir } = this.#project.runFile;
    return {
      missing: (paths) => there.missing(paths),
      depleted: (folders) => there.depleted(folders),
      stamp: async (requests) => {
        const noted = this.#unsent([...this.#noted]);
        this.#noted.clear();
        const lost = new Set(await there.missing(noted.filter((path) => !isPattern(path))));
        const inputs = noted.filter((path) => !lost.has(path));
        if (!pretend) await this.#upload(inputs);
        const stamps = await there.stamp(requests);
        const edited = pretend ? await this.#edited(inputs) : [];
        const ours = new Map((await new Stamper(dir).stamp(edited)).map((stamp) => [stamp[0], stamp]));
        return stamps.map((stamp) => ours.get(pathOf(stamp)) ?? stamp);
      },
    };
  }

  /** Without a selection, those of every task. */
  async uploadFor(selection?: Selection): Promise<void> {
    if (selection) refuseHandOvers(this.#project, this.#host, selection);
    await this.#upload(this.#unsent(this.#of(selection)));
  }

  async requestFor(selection: Selection): Promise<TransferRequest> {
    refuseHandOvers(this.#project, this.#host, selection);
    return this.#request(this.#unsent(this.#of(selection)));
  }

  #of(selection: Selection | undefined): string[] {
    return declaredOn(this.#project, this.#host, "inputs", selection?.isChosen ?? (() => true));
  }

  get #sent(): Set<string> {
    const byHost = uploaded.get(this.#project.runFile) ?? new Map<SshHost, Set<string>>();
    const sent = byHost.get(this.#host) ?? new Set();
    uploaded.set(this.#project.runFile, byHost.set(this.#host, sent));
    return sent;
  }

  #unsent(inputs: readonly string[]): string[] {
    const sent = this.#sent;
    return inputs.filter((path) => !sent.has(path));
  }

  async #upload(inputs: readonly string[]): Promise<void> {
    const { dir } = this.#project.runFile;
    const request = await this.#request(inputs);
    if (request.paths.length === 0) return;
    await this.#host.upload(dir);
    await this.#host.transfers(dir).upload(request);
    const sent = this.#sent;
    for (const path of inputs) sent.add(path);
  }

  /** Those that an upload would change. */
  async #edited(inputs: readonly string[]): Promise<string[]> {
    if (inputs.length === 0) return [];
    const { moves } = await this.#host.transfers(this.#project.runFile.dir).planUpload(await this.#request(inputs));
    const touched = new Set(moves.flatMap(({ path }) => withAncestors(path)));
    const edited: string[] = [];
    for (const input of inputs) if ((await this.#expand(input)).some((path) => touched.has(path))) edited.push(input);
    return edited;
  }

  async #request(inputs: readonly string[]): Promise<{ entries: readonly string[]; paths: string[] }> {
    const paths = new Set<string>();
    for (const input of inputs) for (const path of await this.#expand(input)) paths.add(path);
    return { entries: this.#exclusions, paths: [...paths] };
  }

  async #expand(input: string): Promise<string[]> {
    this.#isMade ??= coverOf(outputsOn(this.#project, this.#host));
    const matches = isPattern(input) ? await matchInput(this.#project.runFile.dir, input) : [];
    return [input, ...matches.map((path) => path.replace(/\/$/, ""))].filter((path) => !this.#isMade?.(path));
  }
}
