import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type IncomingMessage, type RequestOptions, request } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { expectNoProcesses, runCli, tempDir, writeFiles } from "./helpers.js";
import { hasSshClient, sshServer } from "./ssh-server.js";

const STATES = ["succeeded", "failed", "cancelled", "running", "waiting"];

async function get(address: string, options: RequestOptions = {}): Promise<[status: number | undefined, string]> {
  const [response] = (await once(request(address, options).end(), "response")) as [IncomingMessage];
  return [response.statusCode, await text(response)];
}

async function dashboard(dir: string) {
  const serving = runCli(["dashboard", "run.json"], dir);
  const address = String((await once(serving.stdout, "data"))[0]).trim();
  return { serving, address, page: async (query = "") => (await get(`${address}&${query}`))[1] };
}

const figure = (page: string, id: string): number =>
  Number.parseInt(new RegExp(`id="figure-${id}">.*?<dd>(.*?)<`).exec(page)?.[1] ?? "0", 10);
const counts = (page: string): number[] => STATES.map((state) => figure(page, state));
const listed = (page: string): string[] =>
  [...page.matchAll(/<tr id="task-.*?<code>(.*?)</g)].map(([, key = ""]) => key);

function runFile(version: string, ssh?: object): Record<string, string> {
  const run = `: ${version}; [ "$n" != 2 ] || { echo "<b>no</b> luck" >&2; exit 3; }; [ "$n" -lt 4 ] || until [ -e go ]; do sleep 0.1; done`;
  const provider = { type: "local", cores_per_node: 2, oversubscribe: true, ssh };
  const tasks = {
    fit: { run, matrix: { n: { from: 1, to: 7 } } },
    sum: { run: "true", needs: ["fit"], allow_failed_needs: true },
  };
  return { "run.json": JSON.stringify({ executors: { here: { provider } }, tasks }) };
}

test("the page agrees with `status` through an edit, an interruption and a resume, and only its address gets it", async () => {
  const dir = tempDir({ ...runFile("old"), go: "" });
  expect((await runCli(["dashboard", "run.json"], dir)).stderr).toContain("There is no run");
  await runCli(["run", "run.json"], dir);
  const { serving, address, page } = await dashboard(dir);
  const expectAgreement = async (expected: number[]): Promise<void> => {
    await expect.poll(async () => counts(await page())).toEqual(expected);
    const { tasks } = JSON.parse((await runCli(["status", "run.json", "--json"], dir)).stdout);
    expect(STATES.map((state) => tasks[state])).toEqual(expected);
  };
  await expectAgreement([7, 1, 0, 0, 0]);

  writeFiles(dir, { "run.json": runFile("new")["run.json"]?.replace("-e go", "-e again") ?? "" });
  const running = runCli(["run", "run.json"], dir);
  await expectAgreement([2, 1, 0, 2, 3]);
  await expect.poll(async () => listed(await page("state=running")).length).toBe(2);
  const live = await page("search=n=2");
  expect(listed(live)).toEqual(["fit[n=2]"]);
  expect(live).toMatch(/2 of 2 cores.*&#60;b&#62;no&#60;\/b&#62; luck/s);
  expect(live).toContain('aria-label="2 succeeded, 1 failed, 2 running, 2 waiting"');
  await expect.poll(async () => figure(await page(), "granted")).toBeGreaterThan(50);

  const { origin, port } = new URL(address);
  const refused = [get(origin), get(`${address.slice(0, -4)}abcd`), get(address, { method: "POST" })];
  refused.push(get(address, { headers: { host: `localhost.example.org:${port}` } }));
  expect(await Promise.all(refused)).toEqual(refused.map(() => [403, ""]));
  expect((await runCli(["dashboard", "run.json", "--port", port], dir)).stderr).toContain("Choose another --port");

  running.kill("SIGINT");
  await running;
  await expectAgreement([2, 1, 5, 0, 0]);
  await runCli(["report", "run.json"], dir);
  expect(counts(readFileSync(join(dir, "run.report.html"), "utf8"))).toEqual([2, 1, 5, 0, 0]);
  serving.kill("SIGINT");
  expect((await serving).exitCode).toBe(0);
});

test.skipIf(!hasSshClient)(
  "a dashboard follows a run that is detached to a host, on one login, and comes home",
  async () => {
    const server = await sshServer();
    const dir = tempDir(runFile("", { host: "far", config_file: server.configFile, workdir: "work" }));
    expect((await runCli(["run", "run.json", "--detach"], dir)).exitCode).toBe(0);
    const { logins } = server.seen;
    const { page } = await dashboard(dir);
    await expect.poll(async () => listed(await page("state=running")).length).toBe(2);
    writeFiles(server.home, { "work/go": "" });
    await expect.poll(async () => (await page()).includes("Finished with failures")).toBe(true);
    expect([counts(await page()), server.seen.logins]).toEqual([[7, 1, 0, 0, 0], logins + 1]);

    await runCli(["run", "run.json"], dir);
    expect(await page()).toContain("over 2 starts");
    await expectNoProcesses(server.home);
  },
);

test("stages count the tasks that are found on the way, and those that are reused", async () => {
  const tasks = {
    split: { run: "touch a.part b.part c.part" },
    part: { files: "{p}.part", needs: ["split"], run: '[ "$p" != b ]' },
  };
  const dir = tempDir({ "run.json": JSON.stringify({ executors: { here: { provider: { type: "local" } } }, tasks }) });
  for (const _ of ["first", "resumed"]) {
    await runCli(["run", "run.json"], dir);
    const { stdout } = await runCli(["report", "run.json", "--output", "-"], dir);
    const bars = [...stdout.matchAll(/class="bar" role="img" aria-label="(.*?)"/g)].map(([, label]) => label);
    expect(bars).toEqual(["3 succeeded, 1 failed", "1 succeeded", "2 succeeded, 1 failed"]);
  }
});
