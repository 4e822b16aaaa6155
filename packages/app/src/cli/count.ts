import { InvalidArgumentError } from "commander";

export function parseCount(text: string): number {
  const number = /^[1-9]\d*$/.test(text.trim()) ? Number(text) : undefined;
  if (number !== undefined && Number.isSafeInteger(number)) return number;
  throw new InvalidArgumentError("Give a whole number, 1 or more.");
}
