import { execFileSync } from "node:child_process";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { sshSchema } from "@blockyard/core/providers";
import { SshHost, type SshPrompt, type SshQuestion } from "@blockyard/hosts/ssh";
import { describe, expect, onTestFinished, test } from "vitest";
import { root, tempDir } from "./helpers.js";
import { hasSshClient, sshServer } from "./ssh-server.js";

type Server = Awaited<ReturnType<typeof sshServer>>;

describe.skipIf(!hasSshClient).each(["ssh2", "openssh"])("the %s client", (client) => {
  function logIn({ configFile }: Server, prompt: SshPrompt = () => undefined): Promise<unknown> {
    const options = sshSchema.parse({ host: "far", client, configFile, workdir: "w" });
    const host = new SshHost(options, { gatewayPath: join(root, "dist/gateway.mjs"), prompt });
    onTestFinished(() => host.close());
    return host.connect(tempDir());
  }

  test("goes through a jump host that is given by its address", async () => {
    const [far, jump] = await Promise.all([sshServer(), sshServer()]);
    far.addSetting("ProxyJump ada@127.0.0.1");
    far.addSetting(readFileSync(jump.configFile, "utf8").replace("Host far", "Host 127.0.0.1"));
    await logIn(far);
    expect([jump.seen.logins, far.seen.logins]).toEqual([1, 1]);
  });

  test("asks a ProxyCommand's questions, and shows its errors", async () => {
    const [far, jump] = await Promise.all([sshServer(), sshServer({ passphrase: "sesame" })]);
    far.addSetting(`ProxyCommand ssh -F ${jump.configFile} -W %h:%p far`);
    await logIn(far, ({ kind }) => (kind === "passphrase" ? "sesame" : undefined));
    await expect(logIn(far, () => "wrong")).rejects.toMatchObject({
      code: "LOGIN_FAILED",
      message: expect.stringContaining("Permission denied"),
    });
  });

  test("shows instructions while the server waits, and with the question that follows them", async () => {
    const text = "Open https://example.org/device and enter ABCD";
    const asked: SshQuestion[] = [];
    let approve = (): void => {};
    const approval = new Promise<void>((resolve) => {
      approve = resolve;
    });
    const waiting = await sshServer({ code: true, instructions: { text, approval } });
    await logIn(waiting, (question) => {
      asked.push(question);
      approve();
      return "123456";
    });
    expect(asked.map(({ kind }) => kind)).toEqual(["instructions", "challenge"]);
    expect(asked[0]?.message).toContain(text);

    asked.length = 0;
    await logIn(waiting, (question) => (asked.push(question) ? "123456" : ""));
    expect(asked.map(({ message }) => message).join("\n")).toMatch(/ABCD\n.*Code:/);
  });

  test.each<[string, (server: Server) => void]>([
    [
      "a known_hosts entry without the port",
      ({ dir }) => writeFileSync(join(dir, "known"), `127.0.0.1 ${readFileSync(join(dir, "host.pub"))}`),
    ],
    [
      "a PKCS#8 key",
      ({ dir }) => {
        execFileSync("ssh-keygen", ["-p", "-m", "PKCS8", "-N", "", "-f", join(dir, "id")]);
        rmSync(join(dir, "id.pub"));
      },
    ],
  ])("takes %s, or names the client that does", async (_, change) => {
    const server = await sshServer({ userKeyType: ["-t", "ecdsa"] });
    change(server);
    if (client === "openssh") await expect(logIn(server)).resolves.toBeDefined();
    else await expect(logIn(server)).rejects.toThrow("`client: openssh`");
  });
});
