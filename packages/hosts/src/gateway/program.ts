import { once } from "node:events";
import { constants } from "node:os";
import { createInterface } from "node:readline";
import type { Duplex } from "node:stream";
import { launch } from "../commands.js";
import { ownNode } from "../start-node.js";
import type { Program, ProgramEvent } from "./requests.js";

/** The gateway's end. If the link is lost the program only loses its reader, so that a cancel is not cut short. */
export async function serveProgram({ argv, cwd, env, hasInput }: Program, channel: Duplex): Promise<void> {
  const words = argv[0] === process.execPath ? [...ownNode(), ...argv.slice(1)] : argv;
  const child = await launch(words, { cwd, env }, "pipe", hasInput ? "pipe" : "ignore");
  const line = (event: ProgramEvent): string => `${JSON.stringify(event)}\n`;
  for (const stream of ["stdout", "stderr"] as const) {
    const pipe = child[stream];
    pipe?.on("data", (chunk: Buffer) => {
      if (!channel.write(line({ stream, base64: chunk.toString("base64") }))) pipe.pause();
    });
    channel.on("drain", () => pipe?.resume()).on("close", () => pipe?.destroy());
  }
  const { stdin } = child;
  // A program that has stopped reading says why by how it ends.
  if (stdin) channel.on("close", () => stdin.destroy()).pipe(stdin.on("error", () => {}));
  else channel.on("data", () => child.kill("SIGINT"));
  child.on("close", (code, signal) =>
    channel.end(line({ exitCode: code ?? 128 + (signal ? constants.signals[signal] : 0) })),
  );
}

/** The coordinator's end. Gives the exit code. */
export async function followProgram(
  channel: Duplex,
  onOutput: (stream: "stdout" | "stderr", bytes: Buffer) => Promise<void>,
): Promise<number> {
  const read = async (): Promise<number> => {
    for await (const line of createInterface({ input: channel })) {
      const event = JSON.parse(line) as ProgramEvent;
      if ("exitCode" in event) return event.exitCode;
      await onOutput(event.stream, Buffer.from(event.base64, "base64"));
    }
    throw new Error("The gateway did not say how the program ended");
  };
  try {
    return await Promise.race([read(), once(channel, "error").then(([error]) => Promise.reject(error))]);
  } finally {
    channel.destroy();
  }
}
