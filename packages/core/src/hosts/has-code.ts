import { BlockyardError, type ErrorCode } from "../errors.js";

export function hasCode<C extends ErrorCode>(error: unknown, code: C): error is BlockyardError & { code: C } {
  return error instanceof BlockyardError && error.code === code;
}
