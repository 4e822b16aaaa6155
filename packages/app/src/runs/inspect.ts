import {
  fateOf,
  type Holder,
  readSnapshot,
  readTerm,
  retrying,
  SILENCE_MS,
  type Snapshot,
  silenceOf,
  type Term,
} from "@blockyard/journal";

/** `starting`: a new process holds the run, and the snapshot is still its predecessor's. */
export type RunState = "starting" | "running" | "suspended" | "crashed" | "finished";

export interface Inspection {
  readonly state: RunState;
  /** Absent until a coordinator has begun. */
  readonly snapshot?: Snapshot;
  readonly holder?: Holder;
}

export function stateOf(term: Term, snapshot: Snapshot | undefined): RunState {
  const { held, holder, ageMs } = term;
  const fate = holder ? fateOf(holder) : "unknown";
  const alive = held && (fate === "unknown" ? ageMs < SILENCE_MS : fate !== "dead");
  if (!alive) return snapshot?.end ? "finished" : "crashed";
  const { host, pid } = snapshot?.coordinator ?? {};
  if (holder && (holder.host !== host || holder.pid !== pid)) return "starting";
  if (snapshot?.end) return "finished";
  return fate === "paused" ? "suspended" : "running";
}

/** Reads only the snapshot and the journal's last second. It waits only to be sure that a holder elsewhere is silent. */
export function inspectRun(runDir: string): Inspection {
  for (;;) {
    const found = readTerm(runDir);
    const isElsewhere = found.held && (!found.holder || fateOf(found.holder) === "unknown");
    const term = isElsewhere ? { ...found, ageMs: silenceOf(runDir, found) } : found;
    const snapshot = retrying(() => readSnapshot(runDir));
    if (readTerm(runDir).number === term.number)
      return { state: stateOf(term, snapshot), snapshot, holder: term.holder };
  }
}
