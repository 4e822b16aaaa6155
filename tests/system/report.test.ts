import { statSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { type Browser, chromium, type Page } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { begun, block, failure, settle } from "../../packages/journal/test/helpers.js";
import { runCli, tempDir } from "../helpers.js";
import { project } from "./helpers.js";

let browser: Browser;
beforeAll(async () => {
  browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
});
afterAll(() => browser.close());

/** Opens a report with no network, and fails the test on any error, dialog or request that it causes. */
async function open(path: string): Promise<Page> {
  const page = await browser.newPage({ offline: true, viewport: { width: 1200, height: 900 } });
  const url = pathToFileURL(path).href;
  const problems: string[] = [];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => problems.push(message.text()));
  page.on("dialog", (dialog) => problems.push(dialog.message()));
  page.on("request", (request) => request.url() === url || problems.push(request.url()));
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
      const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
      return data.filter((blue, at) => at % 4 === 2 && blue - data[at - 2] > 100).length;
    }),
  );
}

async function expectDrawn(page: Page): Promise<void> {
  await expect
    .poll(async () => (await colouredPixels(page)).map((pixels) => pixels > 300))
    .toEqual([true, true, true, true]);
  expect(await page.evaluate("document.documentElement.scrollWidth <= innerWidth")).toBe(true);
}

test("the report of a real run draws its charts, and keeps users' text as text", async () => {
  const text = `</script><img src=x onerror=alert(1)><!-- & ${"wide".repeat(100)}`;
  const { dir, blockyard } = project({
    "run.yaml": `
executors:
  cpu: { provider: { type: slurm, cores_per_node: 4, oversubscribe: true, poll_interval: 500ms }, scaling: { max_blocks: 2 } }
tasks:
  work: { matrix: { n: { from: 1, to: 40 } }, run: sleep 0.3 }
  odd: { matrix: { text: [${JSON.stringify(text)}] }, run: echo "$text" >&2; exit 1 }
`,
  });
  expect((await blockyard(["run", "run.yaml"])).exitCode).toBe(1);
  expect((await blockyard(["report", "run.yaml"])).stdout).toBe("run.report.html");

  const page = await open(join(dir, "run.report.html"));
  await expectDrawn(page);
  expect(await page.locator("h2").allTextContents()).toEqual(["Tasks", "Failures", "Blocks", "Scaling decisions"]);
  expect((await page.locator(".figures dd").allTextContents()).slice(0, 2)).toEqual(["40", "1"]);
  expect(await page.locator("pre.tail").textContent()).toBe(text);
  expect([await page.locator("img").count(), await page.locator("script").count()]).toEqual([0, 1]);
});

test("at 200,000 tasks and 1,000 blocks, resumed after a week, the page is still small", async () => {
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
  expect(statSync(join(dir, "report.html")).size).toBeLessThan(500_000);
  const page = await open(join(dir, "report.html"));
  await expectDrawn(page);
  expect((await page.locator(".figures dd").allTextContents()).slice(0, 2)).toEqual(["199,000", "1,000"]);
  expect(await page.locator(".failure h3").allTextContents()).toEqual(["1,000 of dock"]);
  expect(await page.locator("*").count()).toBeLessThan(10_000);
  expect(await page.locator("option").allTextContents()).toEqual([
    expect.stringContaining("180,000"),
    expect.stringContaining("20,000"),
  ]);
  await page.selectOption("#period", "1");
  await expectDrawn(page);
});
