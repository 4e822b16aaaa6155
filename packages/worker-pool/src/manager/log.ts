import { writeFile } from "node:fs";
import { hostname } from "node:os";
import { promisify } from "node:util";
import { FileWrites } from "../workers/file-writes.js";

const writes = new FileWrites();

/** To the job's log, which is where a block that never connects is explained. */
export function log(message: string): void {
  const line = `${new Date().toISOString()} blockyard manager on ${hostname()}: ${message}\n`;
  // A full disk must not stop the tasks.
  const ignore = (): void => {};
  writes.add(() => promisify(writeFile)(2, line), ignore);
}

export function logWritten(): Promise<void> {
  return writes.done;
}
