import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import { expect, onTestFinished, test } from "vitest";
import { Connection } from "../../src/connection/connection.js";
import { acceptManagers, dialCoordinator } from "../../src/connection/tls.js";

const key = randomBytes(32);

async function listen(handshakeMs?: number) {
  const secured: Duplex[] = [];
  const sockets: Socket[] = [];
  const server = createServer(acceptManagers(key, (socket) => secured.push(socket), handshakeMs));
  server.on("connection", (socket) => sockets.push(socket));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  return { secured, endpoint: { host: "127.0.0.1", port: (server.address() as AddressInfo).port } };
}

function side(stream: Duplex, heartbeatMs?: number) {
  const [messages, closings] = [[] as object[], [] as string[]];
  const onMessage = (message: object) => messages.push(message);
  const connection = new Connection<object, object>(stream, {
    heartbeatMs,
    onMessage,
    onClose: (why) => closings.push(why),
  });
  return { stream, connection, messages, closings };
}

async function pair(heartbeatMs?: number) {
  const { secured, endpoint } = await listen();
  const near = side(await dialCoordinator(endpoint, key), heartbeatMs);
  await expect.poll(() => secured.length).toBe(1);
  return { near, far: side(secured[0] as Duplex) };
}

test("end sends all that is waiting, large or small, in order, and each side hears of the close once", async () => {
  const { near, far } = await pair(1);
  const large = randomBytes(20 * 2 ** 20);
  for (const message of [{ n: 1 }, { large }, { n: 2 }]) near.connection.send(message);
  near.connection.end();
  near.connection.send({ n: 3 });
  await expect.poll(() => [near.closings.length, far.closings.length]).toEqual([1, 1]);
  expect(far.messages.map((message) => ("large" in message ? large.equals(message.large as Buffer) : message))).toEqual(
    [{ n: 1 }, true, { n: 2 }],
  );
});

test("heartbeats are heard, and are no messages", async () => {
  const { far } = await pair(5);
  const since = far.connection.heardAtMs;
  await expect.poll(() => far.connection.heardAtMs).toBeGreaterThan(since + 20);
  expect(far.messages).toEqual([]);
});

test("garbage closes the connection, with the reason", async () => {
  const { near, far } = await pair();
  near.stream.write("GET / HTTP/1.1\r\n");
  await expect.poll(() => [near.closings.length, far.closings]).toEqual([1, ["the bytes are not a Blockyard frame"]]);
});

test("the link is TLS 1.3 with a fresh key exchange", async () => {
  const socket = await dialCoordinator((await listen()).endpoint, key);
  expect(socket.getProtocol()).toBe("TLSv1.3");
  // The object is empty where there was no exchange. Node has no size to give for a post-quantum one.
  expect(Object.keys(socket.getEphemeralKeyInfo() ?? {})).toContain("size");
  socket.destroy();
});

test("a wrong key and plain text never get through", async () => {
  const { secured, endpoint } = await listen();
  await expect(dialCoordinator(endpoint, randomBytes(32))).rejects.toThrow("does not hold this run's key");
  const plain = connect(endpoint).on("error", () => {});
  await new Promise((closed) => plain.on("close", closed).resume().write("hello, coordinator\r\n"));
  expect(secured).toEqual([]);
});

test("a socket that stays silent, or only trickles, is dropped at the handshake's deadline", async () => {
  const { secured, endpoint } = await listen(200);
  const [silent, slow] = [connect(endpoint), connect(endpoint)];
  // The start of a handshake record of 16,000 bytes.
  slow.write(Buffer.from([0x16, 0x03, 0x01, 0x3e, 0x80]));
  const trickle = setInterval(() => slow.write("\x01"), 20);
  onTestFinished(() => clearInterval(trickle));
  const closed = (socket: Socket) =>
    new Promise((done) =>
      socket
        .on("error", () => {})
        .on("close", done)
        .resume(),
    );
  await Promise.all([closed(silent), closed(slow)]);
  expect(secured).toEqual([]);
});
