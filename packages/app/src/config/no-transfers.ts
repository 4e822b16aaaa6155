import type * as z from "zod";
import type { runOptionsFields } from "./executors.js";

type Executors = z.output<typeof runOptionsFields.executors>;

/** For a command that logs in, but must copy nothing either way. */
export function withoutTransfers(executors: Executors): Executors {
  return Object.fromEntries(
    Object.entries(executors).map(([name, executor]) => {
      const { provider } = executor;
      const ssh = provider.ssh && { ...provider.ssh, upload: [], download: [], copyDeclared: false };
      return [name, { ...executor, provider: { ...provider, ssh } }];
    }),
  );
}
