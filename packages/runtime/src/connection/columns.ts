// A message about many quick tasks repeats all but their arguments or values. As columns it says the rest once, and is
// written and read several times as fast.

import type { Attempt, Identity, ManagerMessage, Payload, Result, RunMessage } from "@blockyard/core/protocol";

/** Fewer rows than this do not repay the start of a structured clone. */
const FEWEST_ROWS = 16;

type ResultsMessage = Extract<ManagerMessage, { type: "results" }>;

interface RunColumns extends Omit<RunMessage, "attempts"> {
  readonly first: Attempt;
  readonly ids: readonly number[];
  readonly args: readonly Payload[];
  readonly identities?: readonly (Identity | undefined)[];
}

interface ResultColumns extends Omit<ResultsMessage, "results"> {
  readonly attempts: readonly number[];
  readonly ms: readonly number[];
  readonly values: readonly Payload[];
}

export type Columns = RunColumns | ResultColumns;

/** Gives nothing for a message that would lose anything, or gain little. */
export function toColumns(message: object): Columns | undefined {
  const known = message as RunMessage | ResultsMessage;
  if (known.type === "run") return known.attempts?.length >= FEWEST_ROWS ? runColumns(known) : undefined;
  return known.type === "results" && known.results?.length >= FEWEST_ROWS ? resultColumns(known) : undefined;
}

export function fromColumns(columns: Columns): RunMessage | ResultsMessage {
  if (columns.type === "results") {
    const { attempts, ms, values, ...rest } = columns;
    return { ...rest, results: attempts.map((attempt, at) => ({ attempt, ms: ms[at] as number, value: values[at] })) };
  }
  const { first, ids, args, identities, ...rest } = columns;
  const attempts = ids.map((id, at) => {
    const attempt = { ...first, id, work: { ...first.work, args: args[at] } };
    if (identities) attempt.identity = identities[at];
    return attempt as Attempt;
  });
  return { ...rest, attempts };
}

function runColumns({ attempts, ...rest }: RunMessage): RunColumns | undefined {
  const first = attempts[0] as Attempt;
  if (!("args" in first.work)) return undefined;
  const [own, ofWork] = [sameAs(first, ["id", "work", "identity"]), sameAs(first.work, ["args"])];
  if (!attempts.every((attempt) => own(attempt) && ofWork(attempt.work))) return undefined;
  return {
    ...rest,
    first: { ...first, work: { ...first.work, args: undefined as never } },
    ids: attempts.map(({ id }) => id),
    args: attempts.map(({ work }) => (work as { args: Payload }).args),
    identities: "identity" in first ? attempts.map(({ identity }) => identity) : undefined,
  };
}

/** Tests for the keys of `model` in their order, with the very same values but for those that may differ. */
function sameAs(model: object, mayDiffer: readonly string[]): (other: object) => boolean {
  const [keys, values] = [Object.keys(model), Object.values(model)];
  const isFree = keys.map((key) => mayDiffer.includes(key));
  return (other) => {
    let at = 0;
    for (const key in other) {
      if (key !== keys[at] || !(isFree[at] || (other as Record<string, unknown>)[key] === values[at])) return false;
      at++;
    }
    return at === keys.length;
  };
}

function resultColumns({ results, ...rest }: ResultsMessage): ResultColumns | undefined {
  if (!results.every(isOnlyValue)) return undefined;
  return {
    ...rest,
    attempts: results.map(({ attempt }) => attempt),
    ms: results.map(({ ms }) => ms),
    values: results.map(({ value }) => value),
  };
}

function isOnlyValue(result: Result): boolean {
  for (const key in result) {
    if (key !== "attempt" && key !== "ms" && key !== "value" && result[key as keyof Result] !== undefined) return false;
  }
  return true;
}
