import { existsSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { root, runCli, tempDir, writeFiles } from "./helpers.js";
import { nodeMirror, nodeRelease } from "./node-mirror.js";
import { hasSshClient, sshServer } from "./ssh-server.js";

const FOLDER = `node-${process.version}-${process.arch}`;

/** A Mac, and a Linux host with no Node.js. */
async function setUp(files: Record<string, Buffer>) {
  const [server, mirror] = await Promise.all([sshServer(), nodeMirror(files)]);
  writeFiles(server.home, { ".bash_profile": "PATH=$HOME/bin:$PATH\n", "bin/node": "#!/bin/sh\necho none; exit 1" });
  const [dir, cache] = [tempDir(), tempDir()];
  const run = (ssh: object = {}, more: object = {}, args = ["run", "--fresh"]) => {
    const provider = { type: "local", ssh: { host: "far", config_file: server.configFile, workdir: "one", ...ssh } };
    writeFiles(dir, {
      "run.json": JSON.stringify({ executors: { far: { provider } }, tasks: { a: { run: "true" } } }),
    });
    const mac = { NODE_OPTIONS: `--import ${join(root, "tests/like-a-mac.mjs")}`, XDG_CACHE_HOME: cache };
    const env = { ...mac, NODEJS_ORG_MIRROR: mirror.url, no_proxy: "127.0.0.1", ...more };
    return runCli([...args, "run.json"], dir, { env });
  };
  return { server, mirror, cache, run, shipped: join(server.home, ".cache/blockyard", FOLDER) };
}

describe.skipIf(!hasSshClient)("from a Mac, to a host with no Node.js", () => {
  test("the official build is fetched once and shipped once, whatever the workdir", async () => {
    const { server, mirror, run, shipped } = await setUp(await nodeRelease());
    const said = new RegExp(`no usable Node.js.*${mirror.url}.*being downloaded[^]*copied to ${shipped}`);
    expect(await run({}, {}, ["plan", "--check"])).toMatchObject({ exitCode: 0, stderr: expect.stringMatching(said) });
    expect(await run({ workdir: "two" })).toMatchObject({ exitCode: 0, stderr: expect.not.stringMatching(/Node.js/) });
    expect(existsSync(join(server.home, "two/.blockyard", FOLDER))).toBe(false);

    // A home that cannot take it.
    rmSync(join(server.home, ".cache"), { recursive: true });
    writeFiles(server.home, { ".cache": "" });
    expect(await run()).toMatchObject({ exitCode: 0, stderr: expect.stringContaining(`one/.blockyard/${FOLDER}`) });
    expect(mirror.asked).toHaveLength(2);
  });

  test("a corrupt download is refused and not kept, and a damaged cache is not trusted", async () => {
    const files = await nodeRelease();
    const [path, archive] = Object.entries(files)[0] as [string, Buffer];
    files[path] = archive.subarray(0, -1);
    const { mirror, cache, run, shipped } = await setUp(files);
    const refusal = { exitCode: 1, stderr: expect.stringMatching(/does not match the release's checksum.*MIRROR/) };
    expect(await run()).toMatchObject(refusal);
    expect([readdirSync(cache), existsSync(shipped)]).toEqual([[], false]);

    const cached = `blockyard/node-${process.version}-linux-${process.arch}.tar.gz`;
    writeFiles(cache, { [cached]: archive });
    writeFileSync(join(cache, `${cached}.sha256`), "0".repeat(64));
    const proxy = await nodeMirror(files);
    const behindProxy = { no_proxy: "", NO_PROXY: "", http_proxy: undefined, HTTP_PROXY: proxy.url };
    expect(await run({}, behindProxy)).toMatchObject(refusal);
    expect(proxy.asked.at(-1)).toBe(`${mirror.url}/${path}`);
  });

  test("nothing is fetched where that is forbidden, or the C library is too old", async () => {
    const { server, mirror, run } = await setUp({});
    expect((await run({ fetch_node: false })).stderr).toMatch(/built for Darwin.*`fetch_node` is false.*node_path/);
    writeFiles(server.home, { "bin/getconf": "#!/bin/sh\necho glibc 2.17" });
    expect((await run()).stderr).toMatch(/too old \(glibc 2.17\).*2.28.*conda-forge.*node_path/);
    expect(mirror.asked).toEqual([]);
  });
});
