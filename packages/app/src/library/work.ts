import { BlockyardError, invalidTask, messageOf } from "@blockyard/core";
import { SHELL_OPTIONS_NEED_A_SCRIPT, withShellOptions } from "@blockyard/core/config";
import { encodeArguments, payloadBytes, type Work } from "@blockyard/core/protocol";
import type { SharedValue } from "@blockyard/runtime";
import type { Callee } from "./callees.js";
import { pythonWork, withWholeValues } from "./python.js";
import { checkSize, copyWithHandles, Handle } from "./shared.js";
import type { Template } from "./templates.js";

export function isPromise(value: unknown): value is PromiseLike<unknown> {
  return typeof value === "object" && typeof (value as PromiseLike<unknown> | null)?.then === "function";
}

export function checkArguments(args: unknown): void {
  if (Array.isArray(args)) return;
  throw invalidTask("The arguments go in a list, as in submit(fn, [a, b], options). With none, pass []");
}

type FunctionWork = Work<"call" | "python">;

/** Gives a promise if any argument is one. Throws, or rejects with, a `BlockyardError`. */
export function callWork(template: Template, args: readonly unknown[]): FunctionWork | Promise<FunctionWork> {
  if (!args.some(isPromise)) return readyWork(template, args);

  // The other arguments are copied now, as they would be if nothing had to be waited for.
  const known = cloning(template, () => copyWithHandles(args.map((arg) => (isPromise(arg) ? undefined : arg))));
  const pending = args.map((arg, index) => (isPromise(arg) ? arg : known[index]));
  return Promise.all(pending).then(
    (values) => readyWork(template, template.callee.python ? withWholeValues(values, pending) : values),
    (cause: unknown) => {
      if (cause instanceof BlockyardError) throw cause;
      const message = `${template.callee.name} did not run, as an argument was rejected: ${messageOf(cause)}`;
      throw new BlockyardError("TASK_FAILED", message, { cause });
    },
  );
}

function readyWork(template: Template, values: readonly unknown[]): FunctionWork {
  const { callee, surroundings } = template;
  const work = cloning(template, () => (callee.python ? pythonWork(callee.python, values) : nodeWork(callee, values)));
  checkSize(payloadBytes(work.args), () => `The arguments of ${callee.name} take`);
  return surroundings ? { ...work, surroundings } : work;
}

function nodeWork(callee: Callee, values: readonly unknown[]): Work<"call"> {
  const code = callee.code as number;
  let shared: SharedValue[] | undefined;
  const args = encodeArguments(values, (view) => {
    if (!(view instanceof Handle)) return;
    shared ??= [];
    shared.push(view.clone);
  });
  return shared ? { kind: "call", code, args, shared } : { kind: "call", code, args };
}

function cloning<Value>({ callee }: Template, clone: () => Value): Value {
  try {
    return clone();
  } catch (cause) {
    const remedy = "Arguments travel by structured clone, so pass data, not functions or nested promises";
    throw invalidTask(`An argument of ${callee.name} cannot be sent: ${messageOf(cause)} ${remedy}`, cause);
  }
}

export function checkCommand(command: unknown, options: unknown): asserts command is string | readonly string[] {
  if (Array.isArray(options)) throw invalidTask('A program and its arguments go in one list, as in exec(["ls", "-l"])');
  const words: unknown[] = Array.isArray(command) ? command : [command];
  const odd = words.findIndex((word) => typeof word !== "string" || word.includes("\0"));
  if (odd >= 0) {
    const which = Array.isArray(command) ? `Word ${odd + 1} of the command` : "The command";
    const problem = typeof words[odd] === "string" ? "holds a NUL character" : `is of type ${typeof words[odd]}`;
    throw invalidTask(`${which} ${problem}. A command is a string, or a list of strings`);
  }
  if (!(words[0] as string | undefined)?.trim()) throw invalidTask("The command is empty. Name a program to run");
}

export function commandWork(template: Template, command: string | readonly string[]): Work<"command"> {
  const { surroundings, init, wrapper, shellOptions } = template;
  if (shellOptions && typeof command !== "string") throw invalidTask(`shellOptions ${SHELL_OPTIONS_NEED_A_SCRIPT}`);
  return { kind: "command", command: withShellOptions(command.slice(), shellOptions), surroundings, init, wrapper };
}
