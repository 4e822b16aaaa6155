import * as z from "zod";
import { staysInside } from "./relative-path.js";

const pattern = z.string().regex(/^!?[^!]/, "is empty. Name a file, a folder or a pattern");
const transferred = pattern.refine(
  (entry) => staysInside(entry.replace(/^!/, "")) && !/^~(\/|$)/.test(entry),
  "must be a relative path that stays inside the folder. To reach something outside it, put a symbolic link inside",
);
const word = z.string().regex(/^[^\s-]\S*$/, "must be one word, as you would give it to ssh, without options");
const workdir = z
  .string()
  .min(1)
  .refine((path) => !/^~[^/]/.test(path), "cannot start with ~name. Write ~/ for your own home, or the whole path");

export const sshSchema = z.strictObject({
  host: word.describe("A name, user@name, or an alias from ~/.ssh/config"),
  user: word.optional().describe("As `ssh -l`"),
  port: z.int().min(1).max(65_535).optional().describe("As `ssh -p`"),
  identityFile: z.string().min(1).optional().describe("As `ssh -i`"),
  configFile: z.string().min(1).optional().describe("As `ssh -F`"),
  client: z.enum(["ssh2", "openssh"]).default("ssh2").describe("`openssh` uses your own `ssh`"),
  workdir: workdir
    .optional()
    .describe("The tasks' working directory there, which may use ~ and $VARIABLES. Default ~/blockyard/FOLDER-HASH"),
  upload: z.array(transferred).default([]).describe("Files, folders or patterns to copy before the run"),
  download: z.array(transferred).default([]).describe("Those to fetch after it"),
  exclude: z.array(pattern).default([]).describe("Patterns that are never copied"),
  copyDeclared: z
    .boolean()
    .optional()
    .describe("Upload the `inputs` of the tasks that run, and download their `outputs`"),
  fetchNode: z.boolean().optional().describe("`false` forbids downloading Node.js for the host"),
});

export type SshOptions = z.output<typeof sshSchema>;
