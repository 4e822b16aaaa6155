// `--in` for a run that has been detached to an SSH host. A program there joins us to the run's control channel.
import { Duplex, PassThrough } from "node:stream";
import { invalidConfig } from "@blockyard/core";
import { readRunId } from "@blockyard/journal";
import { ControlClient } from "@blockyard/runtime";
import type { Pointer } from "../remote/pointer.js";
import { hostOf, RemoteRun } from "../remote/remote-run.js";
import { EXIT } from "../runs/exit-codes.js";
import { commandFor, runDirOf, type Target } from "../runs/target.js";
import type { Line, LineEnd } from "./line.js";
import { folderWithin, withTransfers } from "./transfers.js";

/** `work` is given the terminal's folder as a path from the run's. */
export async function inDetachedPool(
  pointer: Pointer,
  target: Target,
  line: Line,
  work: (client: ControlClient, folder: string) => Promise<LineEnd>,
): Promise<LineEnd> {
  const { localDir } = pointer;
  const folder = folderWithin(localDir, process.cwd());
  const host = hostOf(pointer);
  const there = async (): Promise<LineEnd> => {
    const [input, output] = [new PassThrough(), new PassThrough()];
    const relayed = new RemoteRun(host, pointer).command(["relay"], { target, input, output });
    const client = new ControlClient(Duplex.from({ readable: output, writable: input }));
    const hangUp = (): void => client.close();
    relayed.then(() => output.end(), hangUp);
    return work(client, folder).catch(async (error: unknown) => {
      if (!client.isClosed || (await relayed) !== EXIT.badInput) throw error;
      throw invalidConfig(
        `The run on ${host.name} is not live. Start it with: ${commandFor("run", target, "--keep", "--detach")}`,
      );
    });
  };
  const runId = readRunId(runDirOf(target));
  return withTransfers({ hosts: [host], localDir, folder, line, runId }, there).finally(() => host.close());
}
