// What `init` can find out about a cluster and the user's share of it.
import type { SiteFacts } from "@blockyard/core/providers";
import { parseNodes, SINFO } from "./nodes.js";
import { parseWalltimeMs } from "./units.js";

type Ask = (argv: string[]) => Promise<string>;

const SACCTMGR = ["sacctmgr", "--noheader", "--parsable2", "show"];

export async function describeSite(ask: Ask): Promise<SiteFacts> {
  const [nodes, user, config] = await Promise.all([
    ask([...SINFO]),
    ask(["id", "-un"]),
    ask(["scontrol", "show", "config"]),
  ]);
  const queues = parseNodes(nodes).map(({ partition, cores, memoryMb, gpus, maxTimeMs, wholeNodes }) => {
    return { name: partition, cores, memoryMb, gpus, longestMs: maxTimeMs, wholeNodes };
  });
  const cluster = /^ClusterName\s*= (\S+)/m.exec(config)?.[1];
  return { queues, ...(user.trim() && (await accountsOf(ask, user.trim(), cluster))) };
}

/** One database may serve several clusters, with other accounts on each. */
async function accountsOf(ask: Ask, user: string, cluster: string | undefined): Promise<Omit<SiteFacts, "queues">> {
  const format = "format=Account,MaxJobs,MaxSubmitJobs,MaxWall";
  const [listed, own] = await Promise.all([
    ask([...SACCTMGR, "associations", `user=${user}`, ...(cluster ? [`cluster=${cluster}`] : []), format]),
    ask([...SACCTMGR, "user", `name=${user}`, "format=User,DefaultAccount"]),
  ]);
  const usual = rowsOf(own)[0]?.[1];
  const rows = rowsOf(listed).sort(([one], [other]) => Number(other === usual) - Number(one === usual));
  const [, running, submitted, wall = ""] = rows[0] ?? [];
  return {
    accounts: [...new Set(rows.map(([account = ""]) => account))],
    mostJobs: Math.min(Number(running) || Infinity, Number(submitted) || Infinity),
    longestMs: parseWalltimeMs(wall),
  };
}

function rowsOf(text: string): string[][] {
  return text
    .split("\n")
    .filter((line) => /^[^|\s]+\|/.test(line))
    .map((line) => line.trim().split("|"));
}
