// A real Flux for the tests, wherever `flux` is on the PATH.
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { execa } from "execa";
import { afterAll, beforeAll, describe, test } from "vitest";

export const hasFlux: boolean = spawnSync("flux", ["version"]).status === 0;
export const NO_FLUX = "needs a real Flux, and flux is not on the PATH";

export async function startInstance(brokers: number): Promise<{ uri: string; stop(): Promise<unknown> }> {
  const argv = ["start", `--test-size=${brokers}`, "sh", "-c", 'echo "$FLUX_URI"; cat'];
  const instance = execa("flux", argv, { reject: false });
  const failed = instance.then(({ stderr }) => Promise.reject(new Error(`Flux did not start: ${stderr}`)));
  const uri = String(await Promise.race([once(instance.stdout, "data"), failed])).trim();
  const stop = () => {
    instance.stdin.end();
    return instance;
  };
  return { uri, stop };
}

/** Declares tests that run in an instance of their own, of three brokers on this machine. */
export function withFlux(name: string, declare: () => void): void {
  if (!hasFlux) return void test.skip(`${name}: ${NO_FLUX}`, () => {});
  describe(name, () => {
    const outer = process.env.FLUX_URI;
    let stop: () => Promise<unknown>;
    beforeAll(async () => {
      const instance = await startInstance(3);
      stop = instance.stop;
      process.env.FLUX_URI = instance.uri;
    });
    afterAll(async () => {
      if (outer === undefined) delete process.env.FLUX_URI;
      else process.env.FLUX_URI = outer;
      await stop();
    });
    declare();
  });
}

export async function flux(...args: string[]): Promise<string> {
  return (await execa("flux", args, { env: { FLUX_F58_FORCE_ASCII: "1" } })).stdout;
}

/** The ids of the jobs that are queued or running. */
export async function liveJobs(): Promise<string[]> {
  return (await flux("jobs", "--filter=pending,run", "-no", "{id.f58plain}")).split("\n").filter(Boolean);
}

export async function emptyQueue(): Promise<void> {
  await flux("cancel", "--all", "--quiet");
  await flux("queue", "idle", "--quiet");
}
