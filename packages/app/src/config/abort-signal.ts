import * as z from "zod";

export const abortSignalSchema = z.instanceof(AbortSignal, {
  error: "expected an AbortSignal, such as controller.signal",
});
