// Plays many managers, each on a socket of its own. They run nothing: a task's result is its argument.
import { readFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { runFiles } from "../../packages/core/src/protocol/contact.js";
import { PROTOCOL_VERSION } from "../../packages/core/src/protocol/messages.js";
import { Connection } from "../../packages/runtime/src/connection/connection.js";
import { dialCoordinator } from "../../packages/runtime/src/connection/tls.js";

/** Reported as each task's length. Long tasks are never sent ahead, so a full batch is one result for each slot. */
const TASK_MS = 10_000;
/** A batch that has not filled by then is the end of the work. */
const TAIL_MS = 2000;

const text = { type: "string" };
const { values } = parseArgs({ options: { "run-dir": text, block: text, managers: text, slots: text } });
const slots = Number(values.slots);
const contact = JSON.parse(readFileSync(runFiles.contact(values["run-dir"]), "utf8"));
const key = Buffer.from(readFileSync(runFiles.key(values["run-dir"]), "utf8").trim(), "hex");
const sent = { messages: 0, results: 0 };

function hello(name) {
  const probe = {
    hostname: name,
    cores: Array.from({ length: slots }, (_, cpu) => ({ cpus: [cpu], numa: 0 })),
    memoryMb: 256 * 1024,
    canPin: true,
    gpuVendor: "unknown",
    foundGpus: [],
    sources: { cores: "simulated", memory: "simulated", gpus: "simulated" },
    notices: [],
  };
  const who = { version: PROTOCOL_VERSION, installPath: process.argv[1], block: values.block, manager: name };
  return { type: "hello", ...who, probe, lastId: 0, lanes: [], results: [], sequence: 0 };
}

async function play(name) {
  let results = [];
  let sequence = 0;
  const flush = () => {
    if (results.length === 0) return;
    connection.send({ type: "results", sequence: ++sequence, results, returned: [] });
    sent.messages++;
    sent.results += results.length;
    results = [];
  };
  const tail = setTimeout(flush, TAIL_MS).unref();
  const onMessage = (message) => {
    if (message.type === "shutdown") connection.end();
    if (message.type !== "run") return;
    for (const { id, work } of message.attempts)
      results.push({ attempt: id, ms: TASK_MS, value: JSON.parse(work.args)[0] });
    if (results.length >= slots) flush();
    else tail.refresh();
  };
  // All dial at once from this one process, so a handshake may run out of time. A real manager would dial again too.
  const dial = () => dialCoordinator(contact.endpoints[0], key);
  const socket = await dial().catch(dial).catch(dial);
  const connection = new Connection(socket, { heartbeatMs: contact.heartbeatTimeoutMs / 4, onMessage, onClose() {} });
  connection.send(hello(name));
}

process.on("message", () => process.send(sent.results / sent.messages));
process.channel.unref();
await Promise.all(Array.from({ length: Number(values.managers) }, (_, index) => play(`node${index}`)));
