import { StringDecoder } from "node:string_decoder";
import type { TaskFollower } from "@blockyard/runtime";
import type { OutputChunk } from "./types.js";

/** The listener is called in a microtask of its own, as those of events are. */
export function followerOf(listener: (chunk: OutputChunk) => void): TaskFollower {
  const decoders = new Map<string, StringDecoder>();
  return {
    whole: true,
    onOutput(pieces, { attempt }) {
      for (const { stream, bytes } of pieces) {
        const decoder = decoders.get(stream + attempt) ?? new StringDecoder();
        decoders.set(stream + attempt, decoder);
        const text = decoder.write(bytes);
        if (text) queueMicrotask(() => listener({ stream, text, attempt }));
      }
    },
  };
}
