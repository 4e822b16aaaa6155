// Moving files across a 50 ms round trip, against `rsync -a` through the same sshd. Every copy is checked.
import { randomBytes } from "node:crypto";
import { appendFileSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { start } from "blockyard";
import { execa } from "execa";
import { median, show } from "./measures/figures.mjs";
import { withSshd } from "./measures/sshd.mjs";

const MOST = 1.5;
const { rounds, largeMb, smallFiles } = process.argv.includes("--quick")
  ? { rounds: 1, largeMb: 20, smallFiles: 3000 }
  : { rounds: 3, largeMb: 200, smallFiles: 3000 };
const cli = fileURLToPath(new URL("../dist/cli.js", import.meta.url));

if ((await execa("rsync", ["--version"], { reject: false })).failed) {
  console.log("Skipped: rsync is not installed.");
  process.exit(0);
}

const cases = {
  [`one file of ${largeMb} MB`](folder) {
    for (let mb = 0; mb < largeMb; mb++) appendFileSync(join(folder, "large"), randomBytes(1e6));
  },
  [`${show(smallFiles)} files of 4 kB`](folder) {
    for (let n = 0; n < smallFiles; n++) {
      mkdirSync(join(folder, String(n % 30)), { recursive: true });
      writeFileSync(join(folder, String(n % 30), `${n}.dat`), randomBytes(4000));
    }
  },
};

await withSshd(async ({ dir, configFile, slowPort: port }) => {
  const [here, there] = [join(dir, "here"), join(dir, "there")];
  const ssh = ["ssh", "-F", configFile, "-p", String(port)];
  const socket = ["-S", join(dir, "master")];
  const rsync = (shell, from, to) => execa("rsync", ["-a", "-e", shell.join(" "), from, to]);

  /** The two take turns. Each copies `data` into `target`, which lacks it. */
  async function compare(label, target, ours, theirs) {
    const seconds = [[], []];
    for (let round = 0; round < rounds; round++) {
      for (const which of round % 2 ? [1, 0] : [0, 1]) {
        rmSync(join(target, "data"), { recursive: true, force: true });
        const began = performance.now();
        await [ours, theirs][which]();
        seconds[which].push((performance.now() - began) / 1000);
        await execa("diff", ["-rq", join(here, "data"), join(there, "data")]);
      }
    }
    const ratio = median(seconds[0].map((one, round) => one / seconds[1][round]));
    const [mine, other] = seconds.map((all) => show(median(all), " s"));
    console.log(
      `  ${(ratio <= MOST ? "met" : "MISSED").padEnd(8)}${label}: ${mine} against ${other}, ${show(ratio, " x")}`,
    );
  }

  console.log(`Target: at most ${MOST} times what rsync takes`);
  for (const [name, fill] of Object.entries(cases)) {
    rmSync(here, { recursive: true, force: true });
    mkdirSync(join(here, "data"), { recursive: true });
    fill(join(here, "data"));

    // Both are logged in already, as during a run.
    const login = { host: "far", port, workdir: there };
    const provider = { type: "local", nodePath: process.execPath, ssh: { ...login, configFile } };
    const yard = await start({ workDir: here, executors: { far: { provider } } });
    await execa(ssh[0], [...ssh.slice(1), ...socket, "-MfN", "far"], { stdio: "ignore" });
    try {
      const up = () => rsync([...ssh, ...socket], join(here, "data"), `far:${there}/`);
      await compare(`${name}, up`, there, () => yard.upload(["data"]), up);
      const down = () => rsync([...ssh, ...socket], `far:${there}/data`, here);
      await compare(`${name}, down`, here, () => yard.download(["data"]), down);
    } finally {
      await execa(ssh[0], [...ssh.slice(1), ...socket, "-O", "exit", "far"]);
      await yard.close();
    }

    // Each is a whole command, with its start and its login.
    const far = {
      type: "local",
      node_path: process.execPath,
      ssh: { ...login, config_file: configFile, download: ["data"] },
    };
    const runFile = { executors: { far: { provider: far } }, tasks: { none: { run: "true" } } };
    writeFileSync(join(here, "run.json"), JSON.stringify(runFile));
    const download = () => execa(process.execPath, [cli, "download", "run.json"], { cwd: here });
    await compare(`${name}, whole command`, here, download, () => rsync(ssh, `far:${there}/data`, here));
  }
});
