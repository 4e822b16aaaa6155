import { hostname } from "node:os";
import { join } from "node:path";
import { sshSchema } from "@blockyard/core/providers";
import { workersSchema } from "@blockyard/core/resources";
import { SshHost } from "@blockyard/hosts/ssh";
import { localProvider, localSchema } from "@blockyard/runtime";
import { describe, onTestFinished } from "vitest";
import { providerContract } from "../packages/core/test/providers/contract.js";
import { formatJobId } from "../packages/runtime/src/local/processes.js";
import { root, tempDir } from "./helpers.js";
import { hasSshClient, sshServer } from "./ssh-server.js";

describe.skipIf(!hasSshClient)("a workstation", () => {
  providerContract("local, over SSH", async () => {
    const { configFile } = await sshServer();
    const ssh = { host: "far", configFile, workdir: "~/work" };
    const host = new SshHost(sshSchema.parse(ssh), { gatewayPath: join(root, "dist/gateway.mjs") });
    onTestFinished(() => host.close());
    const { workDir } = await host.open({ runId: "contract", runDir: tempDir(), workDir: tempDir() });
    return {
      host,
      folder: workDir,
      provider: (options) =>
        localProvider(localSchema.parse({ type: "local", ssh, ...options }), workersSchema.parse({})),
      forgottenJobId: formatJobId({ pid: 4_000_000, machine: hostname(), folder: workDir }),
    };
  });
});
