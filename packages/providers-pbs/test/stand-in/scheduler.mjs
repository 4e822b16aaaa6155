import { allJobs, chunksOf, config, kilobytes } from "./server.mjs";

const amountOf = (resources, name) => (name === "mem" ? kilobytes(resources.mem ?? "0") : Number(resources[name] ?? 0));
const sum = (list, name) => list.reduce((total, resources) => total + amountOf(resources, name), 0);
const COUNTED = ["ncpus", "ngpus", "mem"];
const isExclusive = (job) => job.resources.place.includes("excl");

/** Gives the chunks with their hosts, or the comment of a job that has to wait. */
export function place(job) {
  const chunks = chunksOf(job.resources.select);
  const scatter = job.resources.place.includes("scatter");
  const nodes = config.hosts.map(() => config.node);
  const short = COUNTED.find((name) => sum(chunks, name) > sum(nodes, name));
  if (short !== undefined) {
    const [asked, all] = [chunks, nodes].map((list) =>
      short === "mem" ? `${sum(list, short) / 2 ** 20}gb` : sum(list, short),
    );
    return { comment: `Can Never Run: Insufficient amount of resource: ${short} (R: ${asked} A: ${all} T: ${all})` };
  }
  if (scatter && chunks.length > nodes.length) return { comment: "Can Never Run: Not enough total nodes available" };

  const running = allJobs().filter((other) => other.state === "R");
  const placed = [];
  for (const chunk of chunks) {
    const host = config.hosts.find((name) => {
      const on = (list) => list.filter((each) => each.host === name);
      const others = running.filter((other) => on(other.placed).length > 0);
      if (others.some(isExclusive) || (isExclusive(job) && others.length > 0)) return false;
      if (scatter && on(placed).length > 0) return false;
      const held = [chunk, ...on(placed), ...others.flatMap((other) => on(other.placed))];
      return COUNTED.every((resource) => sum(held, resource) <= amountOf(config.node, resource));
    });
    if (host === undefined) return { comment: "Not Running: Not enough free nodes available" };
    placed.push({ ...chunk, host });
  }
  return { placed };
}
