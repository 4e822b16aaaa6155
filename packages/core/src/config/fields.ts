import * as z from "zod";
import { messageOf } from "../errors.js";
import { parseDurationMs, parseMemoryMb } from "../units.js";

/** `512M`, `2G`, `1.5 GiB`; a bare number is GiB. */
export type Memory = string | number;
/** `90s`, `1h30m`, `2d`, `01:30:00` or `1-12:00:00`. */
export type Duration = string;

function quantity(parse: (value: string | number) => number): z.ZodType<number, string | number> {
  return z.union([z.string(), z.number()]).transform((value, context) => {
    try {
      return parse(value);
    } catch (error) {
      context.addIssue({ code: "custom", message: messageOf(error) });
      return z.NEVER;
    }
  });
}

/** Parses to MiB. */
export const memory: z.ZodType<number, Memory> = quantity(parseMemoryMb);
/** Parses to milliseconds. Numbers get as far as the parser only to be told that they need a unit. */
export const duration = quantity(parseDurationMs) as z.ZodType<number, Duration>;
export const positiveDuration: z.ZodType<number, Duration> = duration.refine((ms) => ms > 0, "must be longer than 0s");
export const count: z.ZodInt = z.int().min(0);
export const positiveCount: z.ZodInt = z.int().min(1);
