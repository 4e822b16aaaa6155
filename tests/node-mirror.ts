import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { shellQuote } from "@blockyard/core";
import { execa } from "execa";
import { onTestFinished } from "vitest";
import { tempDir } from "./helpers.js";

/** The files of a release whose `bin/node` is `program`, by their paths on a mirror. */
export async function nodeRelease(
  program: string | Uint8Array = `#!/bin/sh\nexec ${shellQuote(process.execPath)} "$@"\n`,
): Promise<Record<string, Buffer>> {
  const name = `node-${process.version}-linux-${process.arch}`;
  const cwd = tempDir({ [`${name}/bin/node`]: program, [`${name}/README.md`]: "" });
  const archive = Buffer.from((await execa("tar", ["-cI", "gzip -1", name], { cwd, encoding: "buffer" })).stdout);
  const sums = `${"0".repeat(64)}  ${name}.tar.xz\n${createHash("sha256").update(archive).digest("hex")}  ${name}.tar.gz\n`;
  return { [`${process.version}/${name}.tar.gz`]: archive, [`${process.version}/SHASUMS256.txt`]: Buffer.from(sums) };
}

/** Serves `files` on loopback. It also answers as a proxy, for whatever address it is asked about. */
export async function nodeMirror(files: Record<string, Buffer>): Promise<{ url: string; asked: string[] }> {
  const asked: string[] = [];
  const server = createServer(({ url = "" }, response) => {
    asked.push(url);
    const body = Object.entries(files).find(([path]) => url.endsWith(`/${path}`))?.[1];
    response.writeHead(body ? 200 : 404).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, asked };
}
