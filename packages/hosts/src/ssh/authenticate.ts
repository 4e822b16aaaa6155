import { BlockyardError, messageOf } from "@blockyard/core";
import ssh2, { type AnyAuthMethod, type ParsedKey, type SignCallback, type SigningRequestOptions } from "ssh2";
import type { SshConfig } from "./config.js";
import { type Login, NOBODY_TO_ASK } from "./login.js";
import { listUserKeys, type UnlockedKeys, type UserKey } from "./user-keys.js";

/** Chooses each next way to log in from those that the server still offers. */
export class Authenticator {
  readonly #config: SshConfig;
  readonly #login: Login;
  readonly #unlocked: UnlockedKeys;
  readonly #tried: string[] = [];
  readonly #asked = new Map<string, number>();
  #userKeys: UserKey[] | undefined;
  #offered: readonly string[] = [];
  #mustAskServer = true;

  constructor(config: SshConfig, login: Login, unlocked: UnlockedKeys) {
    this.#config = config;
    this.#login = login;
    this.#unlocked = unlocked;
  }

  /** Rejects when nothing is left to try. */
  async next(offered: readonly string[] | null): Promise<AnyAuthMethod> {
    const { user: username, alias, methods, batchMode, passwordPrompts } = this.#config;
    if (this.#mustAskServer) {
      this.#mustAskServer = false;
      return { type: "none", username };
    }
    this.#offered = offered ?? [];
    for (const method of methods.filter((method) => this.#offered.includes(method))) {
      if (method === "publickey") {
        const agent = await this.#nextKey();
        if (agent) return { type: "agent", username, agent };
        continue;
      }
      const asked = this.#asked.get(method) ?? 0;
      if (!this.#login.attended || batchMode || asked >= passwordPrompts) continue;
      this.#asked.set(method, asked + 1);
      this.#login.interactive = true;
      if (asked === 0) this.#tried.push(method);
      if (method !== "password") return this.#challenge(username);
      const password = await this.#login.ask("password", `${username}@${alias}'s password: `, false);
      return { type: "password", username, password };
    }
    throw this.failure();
  }

  failure(): BlockyardError {
    const { user, alias, batchMode } = this.#config;
    const tried = this.#tried.length > 0 ? `tried ${this.#tried.join(", ")}` : "no key was found";
    const message = [
      `${alias} refused the login of ${user} (it takes ${this.#offered.join(", ")}; ${tried})`,
      ...(this.#login.attended && !batchMode ? [] : [NOBODY_TO_ASK]),
      `Check that \`ssh ${alias}\` works. If it does, as by a certificate, Kerberos or another kind of key, set \`client: openssh\``,
    ];
    return new BlockyardError("LOGIN_FAILED", message.join(". "));
  }

  #challenge(username: string): AnyAuthMethod {
    return {
      type: "keyboard-interactive",
      username,
      prompt: async (name, instructions, _language, prompts, finish): Promise<void> => {
        const answers: string[] = [];
        try {
          for (const { prompt, echo } of prompts) {
            const message = [...(answers.length === 0 ? [name, instructions] : []), prompt].filter(Boolean).join("\n");
            answers.push(await this.#login.ask("challenge", message, echo ?? false));
          }
          finish(answers);
        } catch (error) {
          this.#login.abort(error);
        }
      },
    };
  }

  /** Each key poses as an agent, which is the one way that ssh2 lets a signature wait for a passphrase. */
  async #nextKey(): Promise<OneKeyAgent | undefined> {
    this.#userKeys ??= await listUserKeys(this.#config, this.#login, this.#unlocked);
    const identity = this.#userKeys.shift();
    if (!identity) return undefined;
    const index = this.#tried.push(identity.label) - 1;
    const noteFailure = (error: unknown): undefined => {
      this.#tried[index] += ` (${messageOf(error)})`;
    };
    const key = await identity.publicKey().catch(noteFailure);
    if (!key) return this.#nextKey();
    return new OneKeyAgent(key, async (data, options) => {
      const signature = await identity.sign(data, options).catch(noteFailure);
      // If a second factor follows, ssh2 does not pass on which methods the server then offers.
      this.#mustAskServer = signature !== undefined;
      return signature;
    });
  }
}

type Signer = (data: Buffer, options: SigningRequestOptions) => Promise<Buffer | undefined>;

class OneKeyAgent extends ssh2.BaseAgent<ParsedKey> {
  readonly #key: ParsedKey;
  readonly #signer: Signer;

  constructor(key: ParsedKey, signer: Signer) {
    super();
    this.#key = key;
    this.#signer = signer;
  }

  getIdentities(done: (error: undefined, keys: ParsedKey[]) => void): void {
    done(undefined, [this.#key]);
  }

  sign(_key: ParsedKey, data: Buffer, options: SigningRequestOptions | SignCallback, done?: SignCallback): void {
    void this.#signer(data, options as SigningRequestOptions).then((signature) =>
      done?.(signature ? undefined : new Error("The key could not sign"), signature),
    );
  }
}
