import { plural } from "@blockyard/core";
import { type BlockJob, type CheckResult, complaintOf, type Host, needingScheduler } from "@blockyard/core/providers";
import { type Attributes, parseRecords } from "./records.js";
import { destinationOf, type PbsRequest } from "./request.js";
import { formatWalltime, parseInteger, parseWalltimeMs } from "./units.js";

/** qsub has no dry run, so the request is held against the nodes, and the limits of the server and the queue. */
export async function checkRequest(host: Host, request: PbsRequest, job: BlockJob): Promise<CheckResult> {
  const { layout, learned } = request;
  if (learned.nodeCount !== undefined && learned.nodeCount < layout.nodes) {
    const listed = `pbsnodes lists only ${plural(learned.nodeCount, "node")} of this size`;
    return { ok: false, message: `${listed}, and a block has ${layout.nodes}. Lower nodes_per_block` };
  }

  const destination = destinationOf(request);
  const at = destination.server === undefined ? [] : [destination.server];
  const serverAnswer = await needingScheduler("PBS", host.run(["qstat", "-B", "-f", "-w", ...at]));
  const [server] = parseRecords(serverAnswer.stdout).values();
  if (server === undefined) return { ok: false, message: complaintOf("qstat", serverAnswer) };

  const name = destination.queue ?? server.get("default_queue");
  if (name === undefined) return { ok: false, message: "PBS has no default queue. Name one in queue" };
  const queueAnswer = await host.run(["qstat", "-Q", "-f", "-w", [name, ...at].join("@")]);
  const [queue] = parseRecords(queueAnswer.stdout).values();
  if (queue === undefined) return { ok: false, message: complaintOf("qstat", queueAnswer) };

  // A queue's limit takes the place of the server's.
  const problems = limitProblems(new Map([...server, ...queue]), layout.nodes, job.walltimeMs ?? layout.walltimeMs);
  if (queue.get("enabled") !== "True") problems.unshift("is not enabled");
  if (problems.length > 0) return { ok: false, message: `Queue ${name} ${problems.join(", and ")}` };
  const unchecked = "PBS has no dry run, so the account and the site's own rules are checked only at submission";
  return { ok: true, message: `Queue ${name} is open and allows this wall time and node count. ${unchecked}` };
}

function limitProblems(limits: Attributes, nodes: number, walltimeMs: number | undefined): string[] {
  const walltime = walltimeMs === undefined ? undefined : formatWalltime(walltimeMs);
  const asked = [
    { resource: "walltime", text: walltime, parse: parseWalltimeMs, option: "walltime" },
    { resource: "nodect", text: String(nodes), parse: parseInteger, option: "nodes_per_block" },
  ];
  return asked.flatMap(({ resource, text, parse, option }) => {
    const amount = parse(text);
    const most = limits.get(`resources_max.${resource}`);
    const least = limits.get(`resources_min.${resource}`);
    if (amount === undefined) return [];
    if (amount > (parse(most) ?? Infinity)) return [`allows ${option} up to ${most}, not ${text}`];
    if (amount < (parse(least) ?? 0)) return [`needs ${option} of at least ${least}, not ${text}`];
    return [];
  });
}
