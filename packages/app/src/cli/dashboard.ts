import { once } from "node:events";
import { hostname, userInfo } from "node:os";
import { shellJoin } from "@blockyard/core";
import { type Command, InvalidArgumentError, Option } from "commander";
import type { Target } from "../runs/target.js";
import { print, say } from "../view/text.js";
import { existingRunCommand } from "./options.js";
import { titleOf } from "./report.js";

interface DashboardOptions {
  readonly runDir?: string;
  readonly port?: number;
  readonly answerQueries?: boolean;
}

function parsePort(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) < 65_536) return Number(text);
  throw new InvalidArgumentError("Give a port, such as 8787.");
}

async function serve(target: Target, port: number | undefined): Promise<void> {
  const [{ FollowingReporter }, { renderPage }, { serveDashboard }, { parseQuery }] = await Promise.all([
    import("../remote/following-reporter.js"),
    import("../report/page.js"),
    import("../report/server.js"),
    import("../report/common/find-tasks.js"),
  ]);
  const reporter = new FollowingReporter(target);
  try {
    // A run that is not there, or a login that fails, is told here and now.
    await reporter.report(parseQuery(""));
    const { address, close } = await serveDashboard(
      async (query) => renderPage(await reporter.report(query), titleOf(target)),
      port,
    );
    const stopped = Promise.race(["SIGINT", "SIGTERM"].map((signal) => once(process, signal)));
    await print([`${address}\n`]);
    say("Open that address in a browser. Ctrl-C ends the dashboard, and leaves the run alone.");
    if (process.env.SSH_CONNECTION) {
      const tunnel = ["ssh", "-N", "-L", `${address.port}:${address.host}`, `${userInfo().username}@${hostname()}`];
      say(`From your own machine, first: ${shellJoin(tunnel)}`);
    }
    await stopped;
    close();
  } finally {
    await reporter.close();
  }
}

async function answer(target: Target): Promise<void> {
  const [{ answerQueries }, { RunReporter }] = await Promise.all([
    import("../remote/reporter.js"),
    import("../report/reporter.js"),
  ]);
  const reporter = new RunReporter(target);
  await answerQueries(reporter).finally(() => reporter.close());
}

export function addDashboardCommand(program: Command): void {
  existingRunCommand(program, "dashboard", "serve the report, live, to a browser on this machine")
    .option("--port <n>", "the port on 127.0.0.1 (default: any free one)", parsePort)
    .addOption(new Option("--answer-queries", "be the far end of a detached run's dashboard").hideHelp())
    .action((file: string | undefined, { runDir, port, answerQueries }: DashboardOptions): Promise<void> => {
      return answerQueries ? answer({ file, runDir }) : serve({ file, runDir }, port);
    });
}
