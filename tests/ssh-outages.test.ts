import { expect, test } from "vitest";
import { tempDir } from "./helpers.js";
import { startIn } from "./library-yards.js";
import { sshServer } from "./ssh-server.js";

test("every outage of a host is mentioned, and not only the first", async () => {
  const server = await sshServer();
  const ssh = { host: "far", configFile: server.configFile, workdir: "work" };
  const yard = await startIn(tempDir(), { executors: { far: { provider: { type: "local", ssh } } } });
  const news: string[] = [];
  yard.on("notice", ({ message }) => news.push(...(/(?<=^The link to \S+ is )\w+/.exec(message) ?? [])));
  server.cut();
  await expect.poll(() => news).toEqual(["down", "back"]);
  server.cut();
  await expect.poll(() => news).toEqual(["down", "back", "down", "back"]);
});
