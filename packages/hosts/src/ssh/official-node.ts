// Fetches the Node.js project's own build for a host that this machine's Node cannot serve.
import { createHash } from "node:crypto";
import { readFile, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { BlockyardError } from "@blockyard/core";
import { codeOf, replaceFile } from "../files.js";

const RELEASES = "https://nodejs.org/dist";
/** Those of node-gyp, nvm, fnm and n. */
const MIRROR_VARIABLES = [
  "NODEJS_ORG_MIRROR",
  "NVM_NODEJS_ORG_MIRROR",
  "FNM_NODE_DIST_MIRROR",
  "N_NODE_MIRROR",
  "NODE_MIRROR",
];
const MOST_BYTES = 400 * 2 ** 20;
/** By `uname -sm`. */
const ARCHITECTURES: Readonly<Record<string, string>> = {
  "Linux x86_64": "x64",
  "Linux aarch64": "arm64",
  "Linux ppc64le": "ppc64le",
  "Linux s390x": "s390x",
};
const OLDEST_GLIBC = "2.28";

export interface FetchOptions {
  readonly env: NodeJS.ProcessEnv;
  readonly signal?: AbortSignal;
  /** Not called for a build that is in the cache. */
  onStart(url: string): void;
  onBytes(count: number): void;
}

export function architectureOf(system: string): string | undefined {
  return ARCHITECTURES[system];
}

/** `libc` is what `getconf GNU_LIBC_VERSION` says, which is nothing for another C library. */
export function whyNoOfficialBuild(system: string, libc: string): string | undefined {
  if (!architectureOf(system)) return `there is no official build for ${system}`;
  const version = /^glibc (\d+\.\d+)/.exec(libc)?.[1];
  if (version && version.localeCompare(OLDEST_GLIBC, "en", { numeric: true }) >= 0) return undefined;
  return `its C library is ${version ? `too old (${libc})` : "not glibc"}: the official build needs glibc ${OLDEST_GLIBC}`;
}

/** Gives the program itself, of the version that runs here, since values that one version writes another may not read. */
export async function officialNode(architecture: string, options: FetchOptions): Promise<Buffer> {
  const { env } = options;
  const name = `node-${process.version}-linux-${architecture}`;
  const cached = join(env.XDG_CACHE_HOME || join(homedir(), ".cache"), "blockyard", `${name}.tar.gz`);
  let archive = await readCached(cached);
  if (!archive) {
    const fetched = await fetchChecked(`${name}.tar.gz`, options);
    // Without a cache the next host costs another download, and no more.
    await replaceFile(cached, (partial) => writeFile(partial, fetched))
      .then(() => writeFile(`${cached}.sha256`, sha256(fetched)))
      .catch(() => {});
    archive = fetched;
  }
  return output("tar", ["-xzOf", "-", `${name}/bin/node`], options, archive);
}

async function readCached(path: string): Promise<Buffer | undefined> {
  const [archive, sum] = await Promise.all([path, `${path}.sha256`].map((one) => readFile(one).catch(() => undefined)));
  return archive && sha256(archive) === sum?.toString() ? archive : undefined;
}

async function fetchChecked(file: string, options: FetchOptions): Promise<Buffer> {
  const mirror = MIRROR_VARIABLES.map((name) => options.env[name]).find(Boolean) ?? RELEASES;
  const release = `${mirror.replace(/\/+$/, "")}/${process.version}`;
  const shown = release.replace(/\/\/[^/]*@/, "//");
  options.onStart(`${shown}/${file}`);
  // curl, because it knows the proxy variables, and on a Mac the certificates that a company has added.
  const limits = ["--connect-timeout", "20", "--speed-limit", "1", "--speed-time", "60", "--max-redirs", "5"];
  const get = (name: string): Promise<Buffer> =>
    output("curl", ["-fsSLg", ...limits, "--url", `${release}/${name}`], options).catch((cause: Error) => {
      const remedy = `Check your network, or set HTTPS_PROXY or ${MIRROR_VARIABLES[0]}`;
      throw new BlockyardError("STAGING_FAILED", `${shown}/${name} could not be fetched (${cause.message}). ${remedy}`);
    });

  const sums = (await get("SHASUMS256.txt")).toString().split("\n");
  const expected = sums.map((line) => line.trim().split(/\s+\*?/)).find(([, name]) => name === file)?.[0];
  if (!expected) throw new BlockyardError("STAGING_FAILED", `${shown}/SHASUMS256.txt does not list ${file}`);
  const archive = await get(file);
  if (sha256(archive) === expected) return archive;
  const problem = `${shown}/${file} does not match the release's checksum, and was thrown away`;
  throw new BlockyardError("STAGING_FAILED", `${problem}. Try again, or set ${MIRROR_VARIABLES[0]} to another mirror`);
}

async function output(program: string, args: string[], options: FetchOptions, input?: Buffer): Promise<Buffer> {
  const { execa } = await import("execa");
  const { env, signal: cancelSignal, onBytes } = options;
  const child = execa(program, args, {
    // curl reads this one only in lower case.
    env: { http_proxy: env.HTTP_PROXY, ...env },
    extendEnv: false,
    ...(input ? { input } : { stdin: "ignore" }),
    encoding: "buffer",
    maxBuffer: MOST_BYTES,
    stripFinalNewline: false,
    reject: false,
    cancelSignal,
  });
  if (!input) child.stdout?.on("data", (chunk: Buffer) => onBytes(chunk.length));
  const { failed, stdout, stderr, cause } = await child;
  if (!failed) return Buffer.from(stdout.buffer, stdout.byteOffset, stdout.length);
  const said = codeOf(cause) === "ENOENT" ? `${program} is not installed here` : Buffer.from(stderr ?? []).toString();
  throw new BlockyardError("STAGING_FAILED", said.trim() || `${program} failed`);
}

function sha256(bytes: Buffer): string {
  return createHash("sha256").update(bytes).digest("hex");
}
