import type { Attempt, LiveUsage, NodePart, Usage, UsageMessage } from "@blockyard/core/protocol";
import { nowMs } from "../clock.js";
import { coresOf, Meter } from "./meter.js";
import { RankFinder } from "./rank-finder.js";

const REPORT_EVERY_MS = 2000;
/** A round of samples is followed by this many times its CPU time in rest, however many tasks the node has. */
const REST_FACTOR = 30;
const LONGEST_REST_MS = 1000;

/** The attempt that a worker is known to be on, and how long it spent on the earlier ones of its batch. */
export interface Progress {
  readonly attempt: Attempt;
  readonly earlierMs: number;
}

/** Samples all that runs on this node from one timer, and tells the coordinator how it is going. */
export class Sampler {
  readonly #send: (message: UsageMessage) => void;
  readonly #isSupported: boolean = process.platform === "linux";
  readonly #ranks = new RankFinder();
  readonly #running = new Map<Meter, () => Progress | undefined>();
  /** By tag: the ranks here of tasks that other nodes have launched. */
  readonly #watched = new Map<string, Meter>();
  /** Since the last report. */
  readonly #used = new Set<Meter>();
  #timer: NodeJS.Timeout | undefined;
  #wakeAtMs = Number.POSITIVE_INFINITY;
  #restUntilMs = 0;
  /** Absent while the node is idle, and has said so. */
  #reportedAtMs: number | undefined;

  constructor(send: (message: UsageMessage) => void) {
    this.#send = send;
  }

  /** A worker is starting on a batch, of which `first` is the first. */
  begin(meter: Meter, first: Attempt, atMs: number, progress: () => Progress | undefined): void {
    if (!this.#isSupported) return;
    this.#running.set(meter, progress);
    this.#start(meter, atMs, first.ranks?.tag);
  }

  /** Before its processes are signalled, after which nothing may be left to read. */
  sampleNow(meter: Meter): void {
    if (this.#running.has(meter)) meter.sample();
  }

  /** What an attempt has used, now that it has ended after `ms`. */
  usageOf(meter: Meter, { attempt, earlierMs }: Progress, ms: number): NodePart<Usage> | undefined {
    if (!this.#running.has(meter)) return undefined;
    meter.finish(ms);
    return asPart(meter.usage(earlierMs), attempt);
  }

  end(meter: Meter): void {
    this.#running.delete(meter);
  }

  /** Measures the ranks with these tags, and no others. */
  watch(tags: readonly string[]): void {
    for (const tag of this.#watched.keys()) if (!tags.includes(tag)) this.#watched.delete(tag);
    for (const tag of this.#isSupported ? tags : []) {
      if (this.#watched.has(tag)) continue;
      const meter = new Meter();
      this.#watched.set(tag, meter);
      this.#start(meter, nowMs(), tag);
    }
  }

  #start(meter: Meter, atMs: number, tag: string | undefined): void {
    meter.begin(atMs, tag === undefined ? undefined : () => this.#ranks.find(tag));
    this.#used.add(meter);
    this.#reportedAtMs ??= atMs;
    this.#wakeBy(meter.dueAtMs);
  }

  #wakeBy(dueAtMs: number): void {
    const atMs = Math.max(dueAtMs, this.#restUntilMs);
    if (atMs >= this.#wakeAtMs) return;
    this.#wakeAtMs = atMs;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#round(), Math.ceil(atMs - nowMs()) + 1).unref();
  }

  #round(): void {
    const before = process.cpuUsage();
    const atMs = nowMs();
    const isReportDue = atMs >= (this.#reportedAtMs ?? atMs) + REPORT_EVERY_MS;
    for (const meter of this.#running.keys()) if (meter.dueAtMs <= atMs) meter.sample();
    for (const [tag, meter] of this.#watched) {
      if (meter.dueAtMs > atMs) continue;
      meter.sample();
      const usage = meter.liveUsage();
      if (usage) this.#send({ type: "ranks", tag, usage });
    }
    if (isReportDue) this.#report(atMs);

    const { user, system } = process.cpuUsage(before);
    this.#restUntilMs = atMs + Math.min((REST_FACTOR * (user + system)) / 1000, LONGEST_REST_MS);
    this.#wakeAtMs = Number.POSITIVE_INFINITY;
    const dueAtMs = this.#active().reduce((first, meter) => Math.min(first, meter.dueAtMs), Number.POSITIVE_INFINITY);
    this.#wakeBy(Math.min(dueAtMs, (this.#reportedAtMs ?? Number.POSITIVE_INFINITY) + REPORT_EVERY_MS));
  }

  #active(): Meter[] {
    return [...this.#running.keys(), ...this.#watched.values()];
  }

  #report(atMs: number): void {
    let ticks = 0;
    for (const meter of this.#used) {
      meter.readCpu();
      ticks += meter.takeTicks();
    }
    const attempts: [number, NodePart<LiveUsage>][] = [];
    for (const [meter, progressOf] of this.#running) {
      const progress = progressOf();
      const usage = progress && asPart(meter.liveUsage(progress.earlierMs), progress.attempt);
      if (usage) attempts.push([progress.attempt.id, usage]);
    }
    this.#send({ type: "usage", busyCores: coresOf(ticks, atMs - (this.#reportedAtMs ?? atMs)), attempts });
    this.#reportedAtMs = this.#used.size > 0 ? atMs : undefined;
    this.#used.clear();
    for (const meter of this.#active()) this.#used.add(meter);
  }
}

function asPart<Figures extends Usage>(usage: Figures | undefined, { ranks }: Attempt): NodePart<Figures> | undefined {
  return usage && ranks ? { ...usage, otherHosts: ranks.otherHosts } : usage;
}
