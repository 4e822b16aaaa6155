import { randomBytes } from "node:crypto";
import { appendFileSync, existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { root } from "../helpers.js";
import { nodeRelease } from "../node-mirror.js";
import { asRoot } from "./helpers.js";
import { cutLink, killConnection, laptop, sshConfig, sshd } from "./ssh-helpers.js";

const MB = 1e6;
const MIRROR = `import { createReadStream } from "node:fs";
  import { createServer } from "node:http";
  const server = createServer(({ url }, response) => createReadStream("." + url).pipe(response));
  server.listen(0, "127.0.0.1", () => console.log(server.address().port));`;

async function bytesSentByLaptop(): Promise<number> {
  const links: { ifname: string; stats64: { tx: { bytes: number } } }[] = JSON.parse(
    (await asRoot("laptop", ["ip", "-s", "-j", "link"])).stdout,
  );
  return links.filter(({ ifname }) => ifname !== "lo").reduce((sum, { stats64 }) => sum + stats64.tx.bytes, 0);
}

test("a Mac runs on a cluster that has no Node, even if the nodes do not see the account's copy", async () => {
  const server = await sshd({ home: {}, without: ["node"], privateCache: true });
  const here = laptop({
    ...(await nodeRelease(readFileSync(process.execPath))),
    config: sshConfig(`Port ${server.port}`),
    "mac.mjs": readFileSync(join(root, "tests/like-a-mac.mjs")),
    "f.ts": "export const node = () => process.execPath;",
  });
  here.describe({ which: { call: "./f.ts#node" } }, { ssh: { host: "far", config_file: "config" } });
  const mirror = here.program(MIRROR);
  const port = await new Promise((resolve) => mirror.stdout.once("data", (line) => resolve(Number(line))));
  const env = { NODE_OPTIONS: `--import ${here.dir}/mac.mjs`, NODEJS_ORG_MIRROR: `http://127.0.0.1:${port}` };

  const first = await here.blockyard(["run", "run.json"], { env });
  expect(first).toMatchObject({ exitCode: 0, stderr: expect.stringMatching(/being downloaded.*official build/s) });
  const { value } = JSON.parse((await here.blockyard(["results", "run.json"])).stdout);
  expect(value).toContain(`${here.workDir}/.blockyard/node-`);
  const second = await here.blockyard(["run", "run.json", "--fresh"], { env });
  expect(second).toMatchObject({ exitCode: 0, stderr: expect.not.stringMatching(/Node.js/) });
  mirror.kill();
  await here.expectNothingLeft();
});

test("a 500 MB upload that is cut twice sends little more than its size, and arrives whole", async () => {
  const here = laptop({ "in/big": "" });
  const block = randomBytes(MB - 8);
  for (let mb = 0; mb < 500; mb++) appendFileSync(join(here.dir, "in/big"), Buffer.concat([randomBytes(8), block]));
  here.describe({ none: { run: "true" } }, { ssh: { upload: ["in"] }, top: { heartbeat_timeout: "15s" } });
  const folder = join(here.workDir, "in");
  const sizeOf = (name: string): number => statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0;
  const arrived = (): number => Math.max(0, ...(existsSync(folder) ? readdirSync(folder) : []).map(sizeOf));
  const before = await bytesSentByLaptop();

  const running = here.blockyard(["run", "run.json"]);
  let said = "";
  running.stderr.on("data", (text) => {
    said += text;
  });
  await expect.poll(arrived, { interval: 10 }).toBeGreaterThan(100 * MB);
  killConnection(here);
  await expect.poll(arrived, { interval: 10 }).toBeGreaterThan(250 * MB);
  // This time the host is told nothing, and its gateway lives on with the file open.
  const restore = await cutLink();
  await expect.poll(() => said).toMatch(/was lost \(no answer/);
  expect(arrived()).toBeLessThan(500 * MB);
  await restore();

  expect((await running).exitCode, said).toBe(0);
  const sent = (await bytesSentByLaptop()) - before;
  console.log(`Sent ${(sent / (500 * MB)).toFixed(3)} times the file's size`);
  expect(sent).toBeLessThan(1.1 * 500 * MB);
  await execa("cmp", [join(here.dir, "in/big"), join(folder, "big")]);
  expect([readdirSync(folder), existsSync(join(here.workDir, ".blockyard/partial"))]).toEqual([["big"], false]);
  expect(said).toMatch(/Uploading to login: [\d.]+ MB of 500 MB, 0 of 1 file, [\d.]+ \w+\/s, .* left/);
});
