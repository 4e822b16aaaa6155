import type { Duplex } from "node:stream";
import { unlessMissing } from "../files.js";
import type { Arrival, FileTree } from "../transfer/tree.js";
import { Multiplexer, type MultiplexerOptions, readBody, readJson } from "./multiplexer.js";
import type { GatewayCalls, GatewayRequest } from "./requests.js";

/** The coordinator's end of a gateway. */
export class GatewayClient {
  readonly #multiplexer: Multiplexer;

  constructor(options: Omit<MultiplexerOptions, "side">) {
    this.#multiplexer = new Multiplexer({ ...options, side: "coordinator" });
  }

  async call<N extends keyof GatewayCalls>(
    name: N,
    ...args: Parameters<GatewayCalls[N]>
  ): Promise<Awaited<ReturnType<GatewayCalls[N]>>> {
    return await readJson<Awaited<ReturnType<GatewayCalls[N]>>>(
      this.open({ type: "call", name }).end(JSON.stringify(args)),
    );
  }

  async writeFile(path: string, data: string | Uint8Array, mode?: number): Promise<void> {
    await readBody(this.open({ type: "write-file", path, mode }).end(data));
  }

  async readFile(path: string, lastBytes?: number): Promise<Uint8Array | undefined> {
    return unlessMissing(readBody(this.open({ type: "read-file", path, lastBytes }).end()));
  }

  /** The outputs that the tasks of `runId` have not finished are left out of it. */
  tree(root: string, runId?: string): FileTree {
    return {
      scan: (selection) => this.call("scan", root, selection, runId ?? null),
      stamps: (paths) => this.call("stamps", root, paths),
      makeFolders: (paths) => this.call("makeFolders", root, paths),
      backUp: (path, folder) => this.call("backUp", root, path, folder),
      resumes: (paths) => this.call("resumes", root, paths),
      read: (items) => this.open({ type: "get", root, items }).end(),
      write: (items, parcel) => {
        const channel = this.open({ type: "put", root, items });
        parcel.on("error", (error) => channel.destroy(error)).pipe(channel);
        return readJson<Arrival[]>(channel).finally(() => channel.destroy());
      },
    };
  }

  open(request: GatewayRequest): Duplex {
    return this.#multiplexer.open(request);
  }

  /** Calls under way reject with `error`. */
  destroy(error: Error): void {
    this.#multiplexer.destroy(error);
  }
}
