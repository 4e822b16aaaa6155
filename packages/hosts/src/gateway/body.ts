import type { Readable } from "node:stream";
import { finished } from "node:stream/promises";

/** Reads to the end. Unlike iterating, it leaves the other direction of a channel open for the answer. */
export async function readBody(stream: Readable): Promise<Buffer> {
  const chunks: Buffer[] = [];
  stream.on("data", (chunk: Buffer) => chunks.push(chunk));
  await finished(stream, { writable: false });
  return Buffer.concat(chunks);
}

export async function readJson<T>(stream: Readable): Promise<T> {
  return JSON.parse((await readBody(stream)).toString()) as T;
}
