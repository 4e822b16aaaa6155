#!/usr/bin/env node
import { CommanderError } from "commander";
import { createProgram } from "../cli/program.js";
import { describeError, EXIT, exitCodeOf } from "../runs/exit-codes.js";
import { say } from "../view/text.js";

// A reader that has seen enough, such as `head`, must not end a run.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE" && error.code !== "EIO") process.exitCode ||= EXIT.failed;
  });
}

// Libraries that tidy up on fatal signals make this one fatal. Unheeded, it is a failed write like a full disk.
process.on("SIGXFSZ", () => {});

try {
  await (await createProgram(process.argv[2])).parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? EXIT.succeeded : EXIT.badInput;
  } else {
    say(`error: ${describeError(error)}`);
    process.exitCode = exitCodeOf(error);
  }
}
