import type { Contact } from "@blockyard/core/protocol";

/** A shared file system may be slow to show the contact file, but one that is missing for long means a late block. */
const CONTACT_FILE_MS = 3000;

/** How a manager without a coordinator stands. Time counts only while it is awake. */
export interface TimeAlone {
  readonly contact: Contact | undefined;
  readonly wasEverWelcomed: boolean;
  readonly aloneMs: number;
  /** For how much of that time, up to now, it has had nothing to run. */
  readonly idleMs: number;
}

/** Why the manager should exit now, if it should. */
export function reasonToGiveUp({ contact, wasEverWelcomed, aloneMs, idleMs }: TimeAlone): string | undefined {
  if (!contact) {
    const causes = "The run has ended, or this node does not share the run directory";
    return aloneMs >= CONTACT_FILE_MS ? `Could not read how to reach the coordinator. ${causes}` : undefined;
  }
  if (!wasEverWelcomed) {
    if (aloneMs < contact.firstContactMs) return undefined;
    const remedy = "If it is running, set the provider's `address` or `interface` to one that the nodes can reach";
    return `Could not reach the coordinator in ${contact.firstContactMs / 1000} s. ${remedy}`;
  }
  if ((contact.resumable ? idleMs : aloneMs) < contact.leaseMs) return undefined;
  return `The coordinator did not come back within the lease of ${contact.leaseMs / 1000} s`;
}
