import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { expectNoProcesses, runCli, tempDir, writeFiles } from "./helpers.js";
import { hasSshClient, sshServer } from "./ssh-server.js";

test.skipIf(!hasSshClient)(
  "a task carries on as its run is detached and comes home, and its output only when whole",
  async () => {
    const server = await sshServer();
    const ssh = { host: "far", config_file: server.configFile, workdir: "work", download: ["out"] };
    const run = 'echo $BLOCKYARD_RESTARTS >> out; [[ -e last ]] || : > "$BLOCKYARD_CHECKPOINT_DIR/unfinished"';
    const tasks = { t: { run, outputs: ["out"], checkpoint: { max_restarts: 0 } } };
    const dir = tempDir({
      "run.json": JSON.stringify({ executors: { far: { provider: { type: "local", ssh } } }, tasks }),
    });
    expect((await runCli(["run", "run.json"], dir)).exitCode).toBe(1);
    await runCli(["run", "run.json", "--detach"], dir);
    await expectNoProcesses(server.home);
    await runCli(["download", "run.json"], dir);
    expect(existsSync(join(dir, "out"))).toBe(false);

    writeFiles(server.home, { "work/last": "" });
    expect((await runCli(["run", "run.json"], dir)).exitCode).toBe(0);
    expect(readFileSync(join(dir, "out"), "utf8")).toBe("0\n1\n2\n");
  },
);
