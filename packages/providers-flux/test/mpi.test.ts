import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { tempDir } from "../../../tests/helpers.js";
import type { Rank } from "../../core/src/mpi/scheduler-mpi.js";
import { mpi } from "../src/mpi.js";

/** Runs the launch lines with a `flux` that has four nodes, and that prints what `flux run` is given. */
function launch(hosts: readonly string[]) {
  const dir = tempDir({
    flux: '#!/bin/sh\ncase $1 in hostlist) printf "%s\\n" n08 n09 n10 g1.site ;; run) printf "%s\\n" "$@" ;; esac\n',
    hosts: hosts.map((host) => `${host}\n`).join(""),
  });
  const ranks = hosts.map((hostname) => ({ node: { hostname } })) as Rank[];
  const { lines = [] } = mpi?.launcher?.launch(ranks, ["-o", "pmi=cray-pals"], "") ?? {};
  const env = { PATH: `${dir}:${process.env.PATH}`, BLOCKYARD_HOSTFILE: join(dir, "hosts") };
  return execa("bash", ["-c", lines.join("\n"), "launch", "./solver"], { env, reject: false, stdin: "ignore" });
}

test("ranks are put on their nodes, whatever the order, the spread and the spelling", async () => {
  const words = (await launch(["g1", "g1", "g1", "n08.site", "n10"])).stdout.split("\n");
  const { execution } = JSON.parse(words[1]?.replace("--setattr=system.alloc-bypass.R=", "") ?? "");
  expect(execution.nodelist).toEqual(["n08,n10,g1.site"]);
  expect(new Set(execution.R_lite)).toEqual(
    new Set([
      { rank: "0,2", children: { core: "0" } },
      { rank: "3", children: { core: "0-2" } },
    ]),
  );
  const map = "--taskmap=manual:[[2,1,3,1],[0,1,1,1],[1,1,1,1]]";
  expect(words).toEqual(expect.arrayContaining(["--nodes=3", "--ntasks=5", map, "pmi=cray-pals"]));
});

test("a node that Flux does not have is named, and nothing starts", async () => {
  expect(await launch(["n08", "n99"])).toMatchObject({
    exitCode: 1,
    stdout: "",
    stderr: "Flux has no node called n99",
  });
});
