import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, readFileSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { dirname, join } from "node:path";
import { execaSync } from "execa";
import ssh2, { type AuthContext, type ParsedKey } from "ssh2";
import { onTestFinished } from "vitest";
import { tempDir, writeFiles } from "./helpers.js";

export const hasSshClient: boolean = execaSync("ssh", ["-V"], { reject: false }).exitCode === 0;

interface ServerOptions {
  /** Asks for the code 123456 after the key. */
  readonly code?: boolean;
  readonly passphrase?: string;
  /** For `ssh-keygen`. */
  readonly hostKeyType?: readonly string[];
  readonly userKeyType?: readonly string[];
  /** Sent before the code is asked for, which then waits for `approval`. */
  readonly instructions?: { readonly text: string; readonly approval: Promise<void> };
}

/**
 * A stand-in for a login node, on loopback, which needs neither root nor sshd. It is reached as `far` through
 * `configFile`, by way of a wire that the test can stall or cut.
 */
export async function sshServer(options: ServerOptions = {}) {
  const { code, passphrase = "", hostKeyType, userKeyType, instructions } = options;
  const [dir, home] = [tempDir(), tempDir({ ".bash_profile": `PATH=${dirname(process.execPath)}:$PATH\n` })];
  const makeKey = (name: string, secret: string, type: readonly string[] = ["-t", "ed25519"]): string => {
    execaSync("ssh-keygen", ["-q", ...type, "-a", "1", "-N", secret, "-f", join(dir, name)]);
    return readFileSync(join(dir, `${name}.pub`), "utf8").trim();
  };
  const hostKey = makeKey("host", "", hostKeyType);
  const allowed = ssh2.utils.parseKey(makeKey("id", passphrase, userKeyType)) as ParsedKey;
  const seen = { connections: 0, logins: 0, wrongCodes: 0 };

  const server = new ssh2.Server({ hostKeys: [readFileSync(join(dir, "host"))] }, (client) => {
    let hasKey = false;
    seen.connections++;
    client.on("error", () => {});
    client.on("authentication", (context: AuthContext) => {
      if (context.method === "publickey" && !hasKey && context.key.data.equals(allowed.getPublicSSH())) {
        if (!context.signature) return context.accept();
        hasKey = allowed.verify(context.blob as Buffer, context.signature, context.hashAlgo) === true;
        if (hasKey) return code ? context.reject(["keyboard-interactive"], true) : context.accept();
      } else if (context.method === "keyboard-interactive" && hasKey) {
        const ask = (): void =>
          context.prompt([{ prompt: "Code: ", echo: false }], (answers) => {
            if (!Array.isArray(answers)) return;
            if (answers[0] === "123456") return context.accept();
            seen.wrongCodes++;
            context.reject(["keyboard-interactive"]);
          });
        if (!instructions) return ask();
        return context.prompt([], "", instructions.text, () => void instructions.approval.then(ask));
      }
      context.reject([hasKey ? "keyboard-interactive" : "publickey"]);
    });
    client.on("ready", () => seen.logins++);
    client.on("tcpip", (accept, _reject, { destPort }) => {
      const [channel, socket] = [accept(), connect({ host: "127.0.0.1", port: destPort, noDelay: true })];
      channel.pipe(socket.on("error", () => {})).pipe(channel);
      client.on("close", () => socket.destroy());
    });
    client.on("session", (accept) => {
      accept().on("exec", (acceptExec, _reject, { command }) => {
        const channel = acceptExec();
        const child = spawn("/bin/sh", ["-c", command], { cwd: home, env: { HOME: home, PATH: "/usr/bin:/bin" } });
        channel.pipe(child.stdin).on("error", () => {});
        child.stdout.pipe(channel, { end: false });
        child.stderr.pipe(channel.stderr, { end: false });
        child.on("close", (exitCode) => {
          channel.exit(exitCode ?? 1);
          channel.end();
        });
        client.on("close", () => child.stdin.end());
      });
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  const wires: Socket[][] = [];
  /** Bytes in both directions, and what to do once there have been so many. */
  const traffic = { bytes: 0, triggers: [] as [bytes: number, action: () => void][] };
  const front = createServer({ noDelay: true }, (near) => {
    const far = connect({ host: "127.0.0.1", port: (server.address() as AddressInfo).port, noDelay: true });
    wires.push([near, far]);
    for (const [from, to] of [
      [near, far],
      [far, near],
    ] as const) {
      from.on("data", (chunk) => to.write(chunk)).on("error", () => {});
      from.on("data", ({ length }) => {
        traffic.bytes += length;
        if (traffic.bytes >= (traffic.triggers[0]?.[0] ?? Number.POSITIVE_INFINITY)) traffic.triggers.shift()?.[1]();
      });
      from.on("close", () => from.isPaused() || to.isPaused() || to.end());
    }
  });
  await once(front.listen(0, "127.0.0.1"), "listening");
  const { port } = front.address() as AddressInfo;
  const each = (action: "pause" | "resume" | "destroy") => (): void => {
    for (const socket of wires.flat()) socket[action]();
  };
  onTestFinished(() => {
    each("destroy")();
    front.close();
    server.close();
  });

  const settings = [
    "HostName 127.0.0.1",
    `Port ${port}`,
    `IdentityFile ${dir}/id`,
    "IdentityAgent none",
    `UserKnownHostsFile ${dir}/known`,
  ];
  writeFiles(dir, { config: ["Host far", ...settings].join("\n"), known: `[127.0.0.1]:${port} ${hostKey}\n` });
  return {
    dir,
    home,
    seen,
    traffic,
    configFile: join(dir, "config"),
    addSetting: (setting: string): void => appendFileSync(join(dir, "config"), `\n${setting}`),
    stall: each("pause"),
    resume: each("resume"),
    cut: each("destroy"),
  };
}
