import { fileURLToPath } from "node:url";

// The build puts every chunk of the library and the CLI in one folder, beside these bundles.
export const managerPath: string = fileURLToPath(new URL("manager.mjs", import.meta.url));
export const gatewayPath: string = fileURLToPath(new URL("gateway.mjs", import.meta.url));
export const remoteCliPath: string = fileURLToPath(new URL("remote.mjs", import.meta.url));
