import { randomBytes, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { invalidConfig, messageOf } from "@blockyard/core";
import { parseQuery, type TaskQuery } from "./common/find-tasks.js";

/** With any port, since a tunnel may change it. Under another name, a web site that points that name here is asking. */
const LOOPBACK = /^(?:127\.0\.0\.1|localhost|\[::1\])(?::\d+)?$/i;
const HEADERS = {
  "cache-control": "no-store",
  "referrer-policy": "no-referrer",
  "x-content-type-options": "nosniff",
  "content-security-policy": "frame-ancestors 'none'",
};

export interface Dashboard {
  readonly address: URL;
  close(): void;
}

function queryOf({ url = "", method, headers }: IncomingMessage, token: Buffer): TaskQuery | undefined {
  if (method !== "GET" || !url.startsWith("/?") || !LOOPBACK.test(headers.host ?? "")) return undefined;
  const given = Buffer.from(new URLSearchParams(url.slice(2)).get("token") ?? "");
  return given.length === token.length && timingSafeEqual(given, token) ? parseQuery(url.slice(2)) : undefined;
}

/** Serves one page on loopback, to whoever has its address. `render` is called for one request at a time. */
export async function serveDashboard(render: (query: TaskQuery) => Promise<string>, port = 0): Promise<Dashboard> {
  const token = randomBytes(24).toString("base64url");
  let turn = Promise.resolve();
  const server = createServer((request, response) => {
    const query = queryOf(request, Buffer.from(token));
    if (!query) return void response.writeHead(403, HEADERS).end();
    const answer = (status: number, type: string, body: string): void =>
      void response.writeHead(status, { ...HEADERS, "content-type": `${type}; charset=utf-8` }).end(body);
    turn = turn.then(async () => {
      if (request.socket.destroyed) return;
      try {
        answer(200, "text/html", await render(query));
      } catch (error) {
        answer(503, "text/plain", messageOf(error));
      }
    });
  });
  await once(server.listen(port, "127.0.0.1"), "listening").catch((error: unknown) => {
    throw invalidConfig(`Cannot serve on port ${port}: ${messageOf(error)}. Choose another --port, or leave it out`);
  });
  return {
    address: new URL(`http://127.0.0.1:${(server.address() as AddressInfo).port}/?token=${token}`),
    close: () => void server.close().closeAllConnections(),
  };
}
