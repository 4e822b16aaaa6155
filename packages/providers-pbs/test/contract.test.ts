import { LocalHost } from "@blockyard/hosts/local";
import { providerContract } from "../../core/test/providers/contract.js";
import { providerOf, realPbs, usePbs } from "./helpers.js";

const host = new LocalHost();

async function subject(history: boolean) {
  const folder = usePbs({ history });
  const remembers = realPbs
    ? /job_history_enable = True/.test((await host.run(["qstat", "-B", "-f", "-w"])).stdout)
    : history;
  return {
    host,
    folder,
    provider: (options: object) => providerOf({ coresPerNode: 1, ...options }),
    forgottenJobId: "9999999",
    forgetsEnds: !remembers,
  };
}

if (realPbs) {
  providerContract("real PBS", () => subject(true));
} else {
  providerContract("stand-in PBS, history on", () => subject(true));
  providerContract("stand-in PBS, history off", () => subject(false), "following");
}
