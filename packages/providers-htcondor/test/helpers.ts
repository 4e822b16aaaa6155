import { parseConfig } from "@blockyard/core/config";
import type { Provider } from "@blockyard/core/providers";
import { workersSchema } from "@blockyard/core/resources";
import { htcondor } from "../src/scheduler.js";

export function providerOf(options: object = {}): Provider {
  const parsed = parseConfig(htcondor.schema, { type: "htcondor", ...options }, { keys: "camel" });
  return htcondor.provider(parsed, workersSchema.parse({}));
}
