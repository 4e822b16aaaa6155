import { expect, test } from "vitest";
import { laptop } from "./ssh-helpers.js";

test.each(["here", "on the login node"])(
  "a reload uploads the edits of a run whose coordinator is %s",
  async (place) => {
    const here = laptop({ "in/a": "a", "in/b": "b", "mine.csv": "n\na\nb\n" });
    const describe = (upload: string[], needs?: string): void => {
      const copy = { table: "$rows", run: 'echo "$(cat "in/$n")" >> copied', inputs: "in/$n", needs };
      here.describe({ copy }, { ssh: { upload }, top: { params: { rows: "none.csv" } } });
    };
    const copied = (...texts: string[]) => expect.poll(() => here.remoteLines("copied")).toEqual(texts);
    describe(["in/a", "in/b"]);
    const flags = place === "here" ? [] : ["--detach"];
    const running = here.blockyard(["run", "run.json", "--keep", "--set", "rows=mine.csv", ...flags]);
    if (flags.length > 0) expect((await running).exitCode).toBe(0);
    await copied("a", "b");

    here.write({ "in/b": "b2", "in/c": "c", "mine.csv": "n\na\nb\nc\n" });
    describe(["in/"], "nothing");
    const refused = await here.blockyard(["reload", "run.json"]);
    expect([refused.exitCode, refused.stderr]).toEqual([2, expect.stringContaining("no task is named nothing")]);
    expect(here.remoteLines("in/b")).toEqual(["b"]);

    describe(["in/"]);
    const { stdout, stderr } = await here.blockyard(["reload", "run.json"]);
    expect(stdout, stderr).toMatch(/^Added 1 task: copy\[n=c\]\./);
    await copied("a", "b", "b2", "c");
    expect((await here.blockyard(["run", "run.json"])).stderr).toContain("`blockyard reload run.json`");

    expect((await here.blockyard(["cancel", "run.json"])).exitCode).toBe(0);
    await running;
    expect((await here.blockyard(["reload", "run.json"])).stderr).toContain("The run is not live");
    await here.expectNothingLeft();
  },
);
