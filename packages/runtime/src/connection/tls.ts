import { connect as connectPlain, Socket } from "node:net";
import { Duplex } from "node:stream";
import { connect, createServer, type TLSSocket } from "node:tls";
import type { Endpoint } from "@blockyard/core/protocol";

/** Long enough for a coordinator that thousands of managers dial at once. */
const HANDSHAKE_DEADLINE_MS = 30_000;
const IDENTITY = "blockyard";
// OpenSSL binds a pre-shared key to SHA-256, which rules out the third suite.
const SUITES = { minVersion: "TLSv1.3", ciphers: "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256" } as const;

/**
 * Gives the function that takes each incoming stream. Those that prove the key reach `onSecure`, and the rest are
 * dropped. No stream keeps the process alive.
 */
export function acceptManagers(
  key: Buffer,
  onSecure: (socket: TLSSocket) => void,
  handshakeTimeout: number = HANDSHAKE_DEADLINE_MS,
): (raw: Duplex) => void {
  const pskCallback = (_socket: TLSSocket, identity: string): Buffer | null => (identity === IDENTITY ? key : null);
  // Without `ca`, Node would spend some 40 ms reading authorities that nothing here trusts.
  const server = createServer({ ...SUITES, ca: [], handshakeTimeout, pskCallback }, onSecure);
  server.on("tlsClientError", (_error, socket) => socket.destroy());
  return (raw) => {
    raw.on("error", () => raw.destroy());
    if (raw instanceof Socket) raw.setNoDelay(true).unref();
    server.emit("connection", raw);
  };
}

/** Resolves once the other side has proved that it holds the key. */
export function dialCoordinator(endpoint: Endpoint | Duplex, key: Buffer, signal?: AbortSignal): Promise<TLSSocket> {
  return new Promise((resolve, reject) => {
    const raw = endpoint instanceof Duplex ? endpoint : connectPlain({ ...endpoint, noDelay: true });
    const socket = connect({
      ...SUITES,
      socket: raw,
      // With no authority trusted, a server that shows a certificate instead of the key is refused.
      ca: [],
      rejectUnauthorized: true,
      pskCallback: () => ({ psk: key, identity: IDENTITY }),
    });
    const settle = (error?: Error): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
      if (error) {
        socket.destroy();
        reject(error);
      } else resolve(socket);
    };
    const isConnected = (): boolean => raw instanceof Socket && !raw.connecting;
    const abort = (): void => settle(new Error(isConnected() ? "connected, but no handshake followed" : "no answer"));
    const timer = setTimeout(abort, HANDSHAKE_DEADLINE_MS);
    signal?.addEventListener("abort", abort);
    socket.on("error", (error: NodeJS.ErrnoException) => settle(new Error(describeDialError(error), { cause: error })));
    socket.once("secureConnect", () => {
      settle(socket.isSessionReused() ? undefined : new Error("what answered does not hold this run's key"));
    });
  });
}

function describeDialError(error: NodeJS.ErrnoException): string {
  if (/SSL|TLS|CERT|EPROTO/.test(error.code ?? "")) return `what answered does not hold this run's key (${error.code})`;
  // The alert that refuses a key may be lost, since its sender hangs up at once.
  if (error.code === "ECONNRESET" || error.code === "EPIPE") {
    return `what answered does not hold this run's key, or hung up for another reason (${error.code})`;
  }
  // A name with several addresses fails with an error that has no message.
  return error.message || String(error.code);
}
