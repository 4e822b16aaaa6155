import { execa } from "execa";
import { expect, test } from "vitest";
import { tempDir } from "../../../tests/helpers.js";
import { startNodeScript } from "../src/start-node.js";

/** Starts a Node that works only with one of the library paths in `good`, in a job whose own is /job. */
function start(good: string, hostPath: string, node = "./node", aliases: string[] = []) {
  const cwd = tempDir({
    node: `#!/bin/bash\ncase \${LD_LIBRARY_PATH-none} in ${good}) echo "\${LD_LIBRARY_PATH-none} $NODE_OPTIONS";; *) exit 1;; esac`,
    "start.sh": startNodeScript(node, aliases, hostPath),
  });
  const env = { LD_LIBRARY_PATH: "/job", NODE_OPTIONS: "--inspect" };
  return execa("bash", ["start.sh", node], { cwd, env, reject: false });
}

test.each([
  ["none, where the host's Node has none", "*", "", "none "],
  ["the host's, which a Node from a module needs", "/host | /job", "/host", "/host "],
  ["none, where the host's does not suit it", "none | /job", "/host", "none "],
  ["the job's, where worker_init has loaded what it needs", "/job", "/host", "/job "],
])("Node's library path is %s", async (_, good, hostPath, printed) => {
  expect((await start(good, hostPath)).stdout).toBe(printed);
});

test("a node that lacks Node's real path uses the link to it, or says what to set", async () => {
  expect((await start("*", "", "/no/node", ["/nor/here", "./node"])).stdout).toBe("none ");
  expect((await start("*", "", "/no/node")).stderr).toContain("has no Node.js at /no/node. Set node_path");
});
