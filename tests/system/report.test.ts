import { once } from "node:events";
import { statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { type Browser, chromium, type Page } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { begun, block, failure, settle } from "../../packages/journal/test/helpers.js";
import { runCli, tempDir } from "../helpers.js";
import { clusterDir, clusterScript } from "./helpers.js";
import { laptop, openGate } from "./ssh-helpers.js";

let browser: Browser;
beforeAll(async () => {
  // On the laptop, whose loopback is its own.
  const executablePath = join(clusterDir, "bin/laptop-chromium");
  const script = `#!/bin/sh\nCLUSTER_DIR=${clusterDir} exec ${clusterScript} root laptop /usr/bin/chromium "$@"\n`;
  writeFileSync(executablePath, script, { mode: 0o755 });
  browser = await chromium.launch({ executablePath });
});
afterAll(() => browser.close());

/** Fails the test on any error or dialog that the page causes, and on a request for anything but itself. */
async function open(url: string): Promise<Page> {
  const page = await browser.newPage({ offline: url.startsWith("file:"), viewport: { width: 1200, height: 900 } });
  const problems: string[] = [];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => problems.push(message.text()));
  page.on("dialog", (dialog) => problems.push(dialog.message()));
  page.on("request", (request) => request.url().startsWith(url) || problems.push(request.url()));
  onTestFinished(async () => {
    await page.close();
    expect(problems).toEqual([]);
  });
  await page.goto(url);
  return page;
}

/** For each chart, how many pixels have a series' colour, as opposed to the greys of its axes. */
function colouredPixels(page: Page): Promise<number[]> {
  return page.$$eval("canvas", (canvases) =>
    canvases.map((canvas) => {
      // Chromium warns of a canvas that is read more than once, so a copy is read.
      const copy = canvas.ownerDocument.createElement("canvas");
      const context = Object.assign(copy, { width: canvas.width, height: canvas.height }).getContext("2d");
      context.drawImage(canvas, 0, 0);
      const { data } = context.getImageData(0, 0, canvas.width, canvas.height);
      return data.filter((red, at) => at % 4 === 0 && Math.max(data[at + 1], data[at + 2]) - red > 100).length;
    }),
  );
}

async function expectDrawn(page: Page): Promise<void> {
  await expect
    .poll(async () => (await colouredPixels(page)).map((pixels) => pixels > 100))
    .toEqual([true, true, true, true]);
  await expect.poll(() => page.evaluate("document.documentElement.scrollWidth <= innerWidth")).toBe(true);
}

const STATES = ["succeeded", "failed", "cancelled", "running", "waiting"];

async function counts(page: Page): Promise<number[]> {
  const figures = STATES.map((state) => page.locator(`#figure-${state} dt + dd`).allTextContents());
  return (await Promise.all(figures)).map(([text = "0"]) => Number(text.replaceAll(",", "")));
}

const listed = (page: Page): Promise<string[]> => page.locator("#task-table td code").allTextContents();

test("on a laptop, the page of a detached run agrees with `status`, while live, interrupted and resumed", async () => {
  const text = `</script><img src=x onerror=alert(1)><!-- & ${"wide".repeat(50)}`;
  const here = laptop();
  const hold = "until [ -e go ]; do sleep 0.2; done";
  here.describe(
    {
      quick: { matrix: { n: { from: 1, to: 60 } }, run: "sleep 0.05", priority: 1 },
      odd: { matrix: { text: [text] }, run: '[ -e go ] || { echo "$text" >&2; exit 1; }', priority: 1 },
      held: { matrix: { n: { from: 1, to: 6 } }, run: hold, resources: { cores: 2, memory: "500M" } },
    },
    { provider: { cores_per_node: 4, nodes_per_block: 2, oversubscribe: true }, scaling: { max_blocks: 1 } },
  );
  const run = async (...args: string[]): Promise<string> => {
    const { exitCode, stdout, stderr } = await here.blockyard([args[0] as string, "run.json", ...args.slice(1)]);
    expect(exitCode, stderr).toBe(0);
    return stdout;
  };
  await run("run", "--detach");
  const serving = here.blockyard(["dashboard", "run.json"]);
  const page = await open(String((await once(serving.stdout, "data"))[0]).trim());
  const expectAgreement = async (state: string, expected: number[]): Promise<void> => {
    await expect.poll(() => page.locator("#run-state").textContent()).toBe(state);
    await expect.poll(() => counts(page)).toEqual(expected);
    const status = JSON.parse(await run("status", "--json"));
    expect([status.outcome ?? status.state, ...STATES.map((name) => status.tasks[name])]).toEqual([state, ...expected]);
    expect(await page.locator("#blocks tbody tr").count()).toBe(status.blocks.submitted);
    const stages = await page.locator("#stages tbody td:nth-child(3)").allTextContents();
    expect(stages.reduce((sum, count) => sum + Number(count), 0)).toBe(status.tasks.succeeded);
    if (state === "running") return;
    const hours = Number(await page.locator("#figure-node-hours dt + dd").textContent());
    expect(hours / status.node_hours).toBeCloseTo(1, 0.8);
  };

  await expectAgreement("running", [60, 1, 0, 4, 2]);
  await expect.poll(() => page.locator("#nodes .slots i").count()).toBe(4);
  expect(await page.locator("#nodes li").allTextContents()).toEqual(
    Array(2).fill(expect.stringContaining("4 of 4 cores")),
  );
  await expectDrawn(page);
  expect(await page.locator("#failures pre.tail").textContent()).toBe(text);
  expect([await page.locator("img").count(), await page.locator("script").count()]).toEqual([0, 1]);

  // What the reader has done outlasts updates, and all that follows.
  await page.keyboard.press("Tab");
  expect(await page.evaluate("document.activeElement.ariaLabel")).toBe("Stages");
  await page.locator("#task-table summary").click();
  const standing = await page.locator("#standing").textContent();
  await expect.poll(() => page.locator("#standing").textContent()).not.toBe(standing);
  expect(await page.locator("#task-table pre.tail").isVisible()).toBe(true);
  await page.getByRole("button", { name: "Task", exact: true }).press("Enter");
  await page.locator("#search").pressSequentially("quick");
  await expect.poll(async () => (await listed(page)).slice(8, 10)).toEqual(["quick[n=9]", "quick[n=10]"]);
  await page.locator("#task-table .rows").evaluate((rows) => rows.scrollTo({ top: 300 }));
  const reading = () =>
    page.evaluate(`[document.activeElement.value, document.querySelector("#task-table .rows").scrollTop,
      Math.abs(document.activeElement.getBoundingClientRect().top) < innerHeight]`);

  await run("cancel");
  await expectAgreement("interrupted", [60, 1, 6, 0, 0]);
  expect(await reading()).toEqual(["quick", 300, true]);
  openGate(here);
  await run("run", "--detach");
  await expectAgreement("succeeded", [67, 0, 0, 0, 0]);
  expect([await reading(), (await listed(page))[9]]).toEqual([["quick", 300, true], "quick[n=10]"]);
  expect(await page.locator("#figure-time").textContent()).toContain("over 2 starts");

  await run("report");
  const saved = await open(pathToFileURL(join(here.dir, "run.report.html")).href);
  expect(await saved.locator("#figures").textContent()).toBe(await page.locator("#figures").textContent());
  await saved.setViewportSize({ width: 360, height: 700 });
  await saved.emulateMedia({ colorScheme: "dark" });
  await expectDrawn(saved);
  expect(await saved.evaluate("getComputedStyle(document.body).backgroundColor")).toBe("rgb(14, 19, 27)");
  await page.close();
  serving.kill("SIGINT");
  await here.expectNothingLeft();
});

test("at 200,000 tasks and 1,000 blocks, resumed after a week, the page is small, and says what it left out", async () => {
  const dir = tempDir();
  vi.useFakeTimers({ toFake: ["Date", "performance"] });
  onTestFinished(() => void vi.useRealTimers());
  let journal = await begun(dir);
  for (let number = 0; number < 1000; number++) {
    const [id, submittedAtMs] = [`cpu-${number}`, Date.now()];
    const held = block({ id, jobId: `${number}`, cores: 64, submittedAtMs, startedAtMs: submittedAtMs + 5000 });
    journal.recordBlock({ ...held, state: "running" });
    vi.advanceTimersByTime(60_000);
    for (let at = 0; at < 200; at++) {
      const how = at === 0 ? failure(`no convergence in block ${number}`) : {};
      settle(journal, `dock[n=${number * 200 + at}]`, { ms: 100 * at, block: id, ...how });
    }
    journal.recordBlock({ ...held, state: "ended", end: "released", endedAtMs: Date.now() });
    if (number !== 899) continue;
    journal.close({ outcome: "interrupted" });
    vi.advanceTimersByTime(7 * 86_400_000);
    journal = await begun(dir);
  }
  journal.close({ outcome: "failed" });
  vi.useRealTimers();

  expect((await runCli(["report", "--run-dir", "."], dir)).exitCode).toBe(0);
  expect(statSync(join(dir, "report.html")).size).toBeLessThan(1_000_000);
  const page = await open(pathToFileURL(join(dir, "report.html")).href);
  await expectDrawn(page);
  expect(await page.locator("*").count()).toBeLessThan(20_000);
  expect(await page.locator("#left-out").textContent()).toMatch(/holds 2\d,\d+ of 200,000 tasks: every failed one/);
  await page.selectOption("#state", "failed");
  await expect.poll(() => page.locator("#matches").textContent()).toBe("1 to 50 of 1,000 tasks");
  await page.locator("#search").fill("n=200]");
  await expect.poll(() => page.locator("#task-table summary").allTextContents()).toEqual(["no convergence in block 1"]);
  expect(await page.locator("#period option").count()).toBe(2);
  await page.selectOption("#period", "0");
  await expectDrawn(page);
});
