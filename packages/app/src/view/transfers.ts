import { isPrompting, type TransferMeter } from "@blockyard/hosts/ssh";
import { nowMs } from "@blockyard/hosts/system";
import { releaseOnExit } from "../library/shutdown.js";
import { lineGapMs } from "./line-gap.js";
import { isTerminal, oneLine, say, showStatusLine } from "./text.js";

const REDRAW_MS = 250;

const meters = new Set<TransferMeter>();
let isDrawnElsewhere = false;

/** For a live view that has the terminal, and draws these lines itself. `release` hands it back. */
export function takeTransferLines(): { lines(width: number): string[]; release(): void } {
  isDrawnElsewhere = true;
  showStatusLine("");
  return {
    lines: (width) => [...meters].map((meter) => oneLine(meter.describe(), width - 1)),
    release(): void {
      isDrawnElsewhere = false;
    },
  };
}

/** Shows a transfer on stderr, and has Ctrl-C stop it. In a log its lines thin out as it goes on. */
export function showTransfer(meter: TransferMeter): () => void {
  const beganMs = nowMs();
  let shownAtMs = beganMs;
  const draw = (): void => {
    const atMs = nowMs();
    if (isTerminal(process.stderr)) {
      if (!isDrawnElsewhere && !isPrompting()) showStatusLine(meter.describe());
    } else if (atMs - shownAtMs >= lineGapMs(atMs - beganMs)) {
      shownAtMs = atMs;
      say(meter.describe());
    }
  };
  const timer = setInterval(draw, REDRAW_MS).unref();
  let ended = (): void => {};
  const withdraw = releaseOnExit(async () => {
    meter.stop();
    // The turn that follows lets whoever waited for it say that it has stopped.
    await new Promise<void>((resolve) => {
      ended = (): void => void setImmediate(resolve);
    });
  });
  meters.add(meter);
  return () => {
    clearInterval(timer);
    meters.delete(meter);
    showStatusLine("");
    withdraw();
    ended();
  };
}
