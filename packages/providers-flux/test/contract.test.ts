import { LocalHost } from "@blockyard/hosts/local";
import { tempDir } from "../../../tests/helpers.js";
import { providerContract } from "../../core/test/providers/contract.js";
import { providerOf } from "./helpers.js";
import { withFlux } from "./real.js";

withFlux("the contract on Flux", () => {
  providerContract("real Flux", () => ({
    host: new LocalHost(),
    folder: tempDir(),
    provider: (options) => providerOf({ coresPerNode: 1, ...options }),
    forgottenJobId: `f111111a:/${process.env.FLUX_URI}`,
  }));
});
