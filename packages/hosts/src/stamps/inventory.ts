// Tells a folder that has lost files from one that has only gained some, without keeping their names.
import { hash } from "node:crypto";
import { readdir } from "node:fs/promises";
import type { Inventory } from "@blockyard/core/protocol";
import { unlessNotThere } from "./stats.js";

const MARK_LENGTH = 5;
/** Bounds a record. Past this, a loss goes unseen only if it spares the marked files and as many others are added. */
const MOST_MARKS = 1000;
/** These come and go by themselves. */
const PASSING = /^(__pycache__|\.nfs[0-9a-f]+|\.blockyard|\..*\.blockyard-[a-z]+)$/;

/** A short digest of the name of each file below a folder. A link counts as a file, since it may lead anywhere. */
async function marksIn(folder: string): Promise<string[]> {
  const marks: string[] = [];
  const below = [""];
  for (const part of below) {
    for (const entry of (await readdir(folder + part, { withFileTypes: true }).catch(unlessNotThere)) ?? []) {
      if (PASSING.test(entry.name)) continue;
      const name = `${part}/${entry.name}`;
      if (entry.isDirectory()) below.push(name);
      else marks.push(hash("sha256", name, "base64url").slice(0, MARK_LENGTH));
    }
  }
  return marks;
}

export async function inventoryOf(path: string, absolute: string): Promise<Inventory> {
  const marks = await marksIn(absolute);
  return [path, marks.length, marks.sort().slice(0, MOST_MARKS).join("")];
}

export async function hasLostFiles([, count, marked]: Inventory, absolute: string): Promise<boolean> {
  const marks = await marksIn(absolute);
  if (marks.length < count) return true;
  const present = new Set(marks);
  for (let at = 0; at < marked.length; at += MARK_LENGTH) {
    if (!present.has(marked.slice(at, at + MARK_LENGTH))) return true;
  }
  return false;
}
