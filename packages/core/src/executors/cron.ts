import { createTask, validate } from "node-cron";
import type { ScheduleWindow } from "./scaling-options.js";
import type { WindowTest } from "./schedule.js";

export function isCronPattern(cron: string): boolean {
  // A sixth field would be seconds, and windows open by the minute.
  return cron.trim().split(/\s+/).length === 5 && validate(cron);
}

export function isTimeZone(timeZone: string): boolean {
  try {
    return Boolean(new Intl.DateTimeFormat("en", { timeZone }));
  } catch {
    return false;
  }
}

interface Matcher {
  readonly match: (date: Date) => boolean;
  minuteMs?: number;
  open: boolean;
}

const matchers: WeakMap<ScheduleWindow, Matcher> = new WeakMap();

/** Matching in a time zone is slow, so each window remembers its answer for the minute. */
export const isWindowOpen: WindowTest = (window, minuteMs) => {
  let matcher = matchers.get(window);
  if (!matcher) {
    // The task is never started: it is node-cron's only way to match a given time.
    const task = createTask(window.cron, () => {}, { timezone: window.timezone });
    matcher = { match: (date) => task.match(date), open: false };
    matchers.set(window, matcher);
  }
  if (matcher.minuteMs !== minuteMs) {
    matcher.minuteMs = minuteMs;
    matcher.open = matcher.match(new Date(minuteMs));
  }
  return matcher.open;
};
