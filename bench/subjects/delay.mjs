// A TCP proxy that holds each direction back by half a round trip. It has a process of its own, so that a busy
// coordinator does not add to the delay.
import { connect, createServer } from "node:net";

const [port, roundTripMs] = process.argv.slice(2).map(Number);

function carry(from, to) {
  const later = (action) => setTimeout(action, roundTripMs / 2);
  from.on("data", (chunk) => later(() => to.write(chunk)));
  from.on("error", () => {}).on("close", () => later(() => to.end()));
}

const server = createServer({ noDelay: true }, (near) => {
  const far = connect({ host: "127.0.0.1", port, noDelay: true });
  carry(near, far);
  carry(far, near);
}).listen(0, "127.0.0.1", () => console.log(server.address().port));
