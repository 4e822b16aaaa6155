import { hostname } from "node:os";
import { inspect, types } from "node:util";
import { type ErrorCode, hasCode } from "@blockyard/core";
import {
  type Code,
  decodeThrown,
  encodeThrown,
  type Failure,
  isTooDeep,
  MAX_PAYLOAD_BYTES,
} from "@blockyard/core/protocol";

const LONGEST_MESSAGE = 4096;

/** Why a call that threw has failed. */
export function failureOfCall(error: unknown, code: Code): Failure {
  try {
    return examine(error, code);
  } catch {
    const message = "The function threw a value that throws when it is read";
    return { code: "TASK_FAILED", message, ...thrownOf(error) };
  }
}

function examine(error: unknown, code: Code): Failure {
  if (hasCode(error, "PAYLOAD_UNREADABLE")) return { code: error.code, message: error.message };
  const captured = code.type === "inline" ? capturedName(error, code.source) : undefined;
  if (captured) {
    const cause = `The function uses \`${captured}\`, which is defined outside it, and only its own text is sent to a worker`;
    const remedy = "Pass the value as an argument, or put the function in a module and use `load`";
    return failure("CAPTURED_VARIABLE", `${cause}. ${remedy}`, error);
  }
  return missingPackage(error) ?? failure("TASK_FAILED", describe(error), error);
}

export function failureOfLoad(error: unknown, code: Code): Failure {
  if (code.type === "module") {
    return missingPackage(error) ?? failure("LOAD_FAILED", `Could not load the module: ${describe(error)}`, error);
  }
  if (code.source.includes("import.meta")) {
    const message = "The function uses `import.meta`, but is sent without its file. Put it in a module and use `load`";
    return failure("LOAD_FAILED", message, error);
  }
  const cause = code.source.includes("[native code]") ? "it is bound or built in, so it has no text" : describe(error);
  const remedy = "Wrap it in a function of your own, or put it in a module and use `load`";
  return failure("LOAD_FAILED", `The function cannot be sent to a worker: ${cause}. ${remedy}`, error);
}

export function failureOfClone(error: unknown): Failure {
  if (isTooDeep(error)) {
    const message = "The result is nested too deeply to be sent back. Flatten it, or return it as JSON text";
    return { code: "PAYLOAD_TOO_LARGE", message };
  }
  const remedy = "Return plain data, without functions, symbols or open handles";
  return failure("TASK_FAILED", `The result cannot be sent back: ${describe(error)} ${remedy}`, error);
}

export function failureOfSize(bytes: number): Failure {
  const inUnits = (size: number): string => `${size} bytes (${Math.round(size / 2 ** 20)} MiB)`;
  const sizes = `${inUnits(bytes)}, and the limit is ${inUnits(MAX_PAYLOAD_BYTES)}`;
  return { code: "PAYLOAD_TOO_LARGE", message: `The result is ${sizes}. Write it to a file and return the path` };
}

export function failureOfUncaught(error: unknown): Failure {
  return failure("TASK_FAILED", `Nothing caught an error of the task: ${describe(error)}`, error);
}

export const NEVER_SETTLES: Failure = {
  code: "TASK_FAILED",
  message: "The function's promise can never settle, since nothing is left running that could settle it",
};

export function describe(error: unknown): string {
  const text = isError(error) ? `${error.name}: ${error.message}` : typeof error === "string" ? error : inspect(error);
  return text.slice(0, LONGEST_MESSAGE);
}

function isError(value: unknown): value is NodeJS.ErrnoException {
  return value instanceof Error || types.isNativeError(value);
}

function capturedName(error: unknown, source: string): string | undefined {
  const name = error instanceof ReferenceError ? /^(\S+) is not defined$/.exec(error.message)?.[1] : undefined;
  return name && source.includes(name) ? name : undefined;
}

function missingPackage(error: unknown): Failure | undefined {
  if (!isError(error) || !/^(ERR_)?MODULE_NOT_FOUND$|^ERR_DLOPEN_FAILED$/.test(String(error.code))) return undefined;
  const cause = error.message.split(/\n| imported from /)[0];
  const remedy = "A native add-on or other package that is not bundled must be installed where the tasks run";
  return failure(
    "LOAD_FAILED",
    `${cause} on ${hostname()}. ${remedy}, beside the module or in the working directory`,
    error,
  );
}

function failure(code: ErrorCode, message: string, error: unknown): Failure {
  if (isError(error) && typeof error.stack === "string") {
    const isOwnFrame = (line: string): boolean =>
      line.startsWith("    at ") && (line.includes(import.meta.url) || line.includes("node:async_hooks"));
    const lines = error.stack.split("\n");
    const firstOwn = lines.findIndex(isOwnFrame);
    if (firstOwn > 0) Reflect.set(error, "stack", lines.slice(0, firstOwn).join("\n"));
  }
  return { code, message, ...thrownOf(error) };
}

function thrownOf(error: unknown): Pick<Failure, "thrown" | "stack"> {
  const thrown = encodeThrown(error);
  // The copy is of bounded size, and has no getters that could throw.
  const stack = (decodeThrown(thrown) as Error | undefined)?.stack;
  return { thrown, stack: typeof stack === "string" ? stack : undefined };
}
