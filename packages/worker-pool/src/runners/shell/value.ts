// `value: json`. It is judged on the node, so that bad output is the attempt's own failure, and is retried like any.
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { buffer } from "node:stream/consumers";
import { formatMemory, messageOf, shorten } from "@blockyard/core";
import { jsonPayload, type Output, replaceJsonNumbers } from "@blockyard/core/protocol";
import type { AttemptEnd } from "../../workers/runner.js";

const MAX_VALUE_BYTES = 16 * 2 ** 20;
const SHOWN_CHARACTERS = 300;

/** Gives a success its stdout as its value, or makes it a failure. What earlier attempts wrote ends at `start`. */
export async function withJsonValue(end: AttemptEnd, start: number = 0): Promise<AttemptEnd> {
  if (end.failure || !end.output) return end;
  try {
    return { ...end, value: jsonPayload(checkedJson(await wholeStdout(end.output, start))) };
  } catch (error) {
    return { ...end, failure: { code: "TASK_FAILED", message: `The task has value: json, but ${messageOf(error)}` } };
  }
}

async function wholeStdout({ stdout, stdoutFile }: Output, start: number): Promise<string> {
  if (stdoutFile === undefined) return stdout;
  const unreadable = (cause: unknown): never => {
    throw new Error(`its stdout cannot be read back: ${messageOf(cause)}`);
  };
  const stats = await stat(stdoutFile).catch(unreadable);
  if (!stats.isFile()) unreadable(`${stdoutFile} is no ordinary file`);
  if (stats.size - start <= MAX_VALUE_BYTES)
    return buffer(createReadStream(stdoutFile, { start })).then(String, unreadable);
  const limit = formatMemory(MAX_VALUE_BYTES / 2 ** 20);
  throw new Error(`its stdout is over the limit of ${limit}. Write the bulk to a file, and print only a summary`);
}

/** What a double cannot hold, or JSON cannot say, becomes text, as it does in the value of a `call`. */
function checkedJson(stdout: string): string {
  const text = stdout.trim();
  if (text === "") throw new Error("it printed nothing. Print one JSON value on stdout");
  const json = replaceJsonNumbers(text, (number) => (survivesParsing(number) ? number : `"${number}"`));
  try {
    JSON.parse(json);
    return json;
  } catch {
    throw new Error(`its stdout is not JSON. ${remedyFor(text)}. It printed:\n${excerptOf(text)}`);
  }
}

function survivesParsing(number: string): boolean {
  return (/^-?\d+$/.test(number) ? Number.isSafeInteger : Number.isFinite)(Number(number));
}

function remedyFor(text: string): string {
  if (/^[[{(\s]+'|^\{.*: (?:True|False|None|np\.)/.test(text)) return "In Python, write print(json.dumps(result))";
  return "Print one value and nothing else there, and send messages to stderr (>&2)";
}

/** Stray text is nearly always before or after the value. */
function excerptOf(text: string): string {
  const lines = text.split("\n");
  const shown = lines.length > 7 ? [...lines.slice(0, 3), "…", ...lines.slice(-3)] : lines;
  return shown.map((line) => `  ${shorten(line, SHOWN_CHARACTERS)}`).join("\n");
}
