// What `init` can find out about a cluster. PBS keeps no list of a user's accounts.
import type { SiteFacts } from "@blockyard/core/providers";
import { parseNodes } from "./nodes.js";
import { pbsSchema } from "./options.js";
import { parseRecords } from "./records.js";
import { parseInteger, parseWalltimeMs } from "./units.js";

export async function describeSite(ask: (argv: string[]) => Promise<string>): Promise<SiteFacts> {
  const [listing, nodes] = await Promise.all([ask(["qstat", "-Q", "-f", "-w"]), ask(["pbsnodes", "-a", "-v"])]);
  const options = pbsSchema.parse({ type: "pbs" });
  const open = [...parseRecords(listing)].filter(
    ([, queue]) => queue.get("enabled") !== "False" && queue.get("from_route_only") !== "True",
  );
  const queues = open.flatMap(([name, queue]) => {
    const longestMs = parseWalltimeMs(queue.get("resources_max.walltime"));
    const mostCpus = parseInteger(queue.get("resources_max.ncpus")) ?? Infinity;
    const shapes = parseNodes(nodes, options, name).map(({ cpus, ...rest }) => ({
      cores: Math.min(cpus, mostCpus),
      ...rest,
    }));
    const distinct = new Map(shapes.map((shape) => [JSON.stringify(shape), shape]));
    return (shapes.length > 0 ? [...distinct.values()] : [{}]).map((shape) => ({ name, ...shape, longestMs }));
  });
  return { queues };
}
