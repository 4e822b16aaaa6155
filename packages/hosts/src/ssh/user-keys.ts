import { readFile } from "node:fs/promises";
import ssh2, { type ParsedKey, type SigningRequestOptions } from "ssh2";
import type { SshConfig } from "./config.js";
import type { Login } from "./login.js";

const PASSPHRASE_TRIES = 3;
const AGENT_TIMEOUT_MS = 10_000;

/** A key to offer. `sign` is called only once the server has said that it would take it. */
export interface UserKey {
  readonly label: string;
  /** An old kind of encrypted file must be unlocked even for this. */
  publicKey(): Promise<ParsedKey>;
  sign(data: Buffer, options: SigningRequestOptions): Promise<Buffer>;
}

/** Decrypted keys by file, kept so that a lost link can be restored without asking again. */
export type UnlockedKeys = Map<string, ParsedKey>;

/** In OpenSSH's order: the configured keys that the agent holds, the agent's others, then files. */
export async function listUserKeys(config: SshConfig, login: Login, unlocked: UnlockedKeys): Promise<UserKey[]> {
  const files = (await Promise.all(config.identityFiles.map(readKeyFile))).filter((file) => file !== undefined);
  const agent = config.agent ? new ssh2.OpenSSHAgent(config.agent) : undefined;
  const held = agent ? await agentKeys(agent) : [];
  const isFileOf = (file: KeyFile, key: ParsedKey): boolean =>
    file.key?.getPublicSSH().equals(key.getPublicSSH()) ?? false;
  const named = held.filter((key) => files.some((file) => isFileOf(file, key)));
  const others = config.identitiesOnly ? [] : held.filter((key) => !named.includes(key));

  const fromAgent = (key: ParsedKey): UserKey => ({
    label: `the agent's key ${key.comment}`.trim(),
    publicKey: async () => key,
    sign: (data, options) =>
      new Promise((resolve, reject) => {
        agent?.sign(key, data, options, (error, signature) => (signature ? resolve(signature) : reject(error)));
      }),
  });
  const fromFile = (file: KeyFile): UserKey => {
    const open = async (): Promise<ParsedKey> => {
      const key = parse(file.text) ?? unlocked.get(file.text) ?? (await unlock(file, config, login));
      unlocked.set(file.text, key);
      return key;
    };
    return {
      label: file.path,
      publicKey: async () => file.key ?? (await open()),
      sign: async (data, { hash }) => {
        const signature: Buffer | Error = (await open()).sign(data, hash);
        if (signature instanceof Error) throw signature;
        return signature;
      },
    };
  };
  const rest = files.filter((file) => !held.some((key) => isFileOf(file, key)));
  return [...named.map(fromAgent), ...others.map(fromAgent), ...rest.map(fromFile)];
}

interface KeyFile {
  readonly path: string;
  readonly text: string;
  readonly key?: ParsedKey;
}

async function readKeyFile(path: string): Promise<KeyFile | undefined> {
  const [text, beside] = await Promise.all([path, `${path}.pub`].map((name) => readFile(name, "utf8").catch(() => "")));
  if (!text && !beside) return undefined;
  return { path, text: text ?? "", key: parse(text ?? "") ?? parse(clearPart(text ?? "")) ?? parse(beside ?? "") };
}

/** An OpenSSH private key holds its public half unencrypted, after a magic word, three strings and a count. */
function clearPart(text: string): Buffer {
  const bytes = Buffer.from(/BEGIN OPENSSH PRIVATE KEY-+([^-]*)/.exec(text)?.[1] ?? "", "base64");
  const skipString = (at: number): number => (at + 4 <= bytes.length ? at + 4 + bytes.readUInt32BE(at) : bytes.length);
  const start = skipString(skipString(skipString("openssh-key-v1\0".length))) + 4;
  return bytes.subarray(start + 4, skipString(start));
}

async function unlock({ path, text }: KeyFile, config: SshConfig, login: Login): Promise<ParsedKey> {
  const locked = ssh2.utils.parseKey(text);
  if (!(locked instanceof Error && /passphrase/.test(locked.message)))
    throw new Error("of a kind that the built-in client cannot read");
  if (!login.attended || config.batchMode) throw new Error("it needs a passphrase");
  for (let tries = 0; tries < PASSPHRASE_TRIES; tries++) {
    const passphrase = await login.ask("passphrase", `Enter passphrase for key '${path}': `, false);
    if (passphrase === "") break;
    const key = parse(text, passphrase);
    if (key) return key;
  }
  throw new Error("wrong passphrase");
}

/** An agent that is gone or hung is as good as an empty one. */
function agentKeys(agent: ssh2.OpenSSHAgent): Promise<ParsedKey[]> {
  return new Promise((resolve) => {
    setTimeout(resolve, AGENT_TIMEOUT_MS, []).unref();
    agent.getIdentities((_error, keys) => resolve((keys ?? []) as ParsedKey[]));
  });
}

function parse(data: string | Buffer, passphrase?: string): ParsedKey | undefined {
  const key = ssh2.utils.parseKey(data, passphrase);
  return key instanceof Error ? undefined : key;
}
