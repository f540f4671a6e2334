// The sandbox's only way out is an HTTP proxy, of which Node's own clients know nothing. Every TCP
// connection is led through it here, so that `fetch`, `https` and database drivers all work.

import { once } from "node:events";
import { type AddressInfo, createServer, Socket, type TcpSocketConnectOpts } from "node:net";
import type { Untyped } from "../definition.js";

const connectDirectly: Untyped = Socket.prototype.connect;

export function routeThroughProxy(): void {
  const { HTTPS_PROXY, NO_PROXY = "" } = process.env;
  if (!HTTPS_PROXY) return;
  const { hostname, port } = new URL(HTTPS_PROXY);
  const proxy = { host: hostname, port: Number(port) };
  const exempt = NO_PROXY.split(",").map((name) => name.trim());

  Socket.prototype.connect = function (this: Socket, ...args: Untyped[]) {
    const [options, onConnect] = normalise(args);
    const host = options.host || "localhost";
    const isProxy = host === proxy.host && Number(options.port) === proxy.port;
    if ("path" in options && options.path) return connectDirectly.apply(this, args);
    if (isProxy || exempt.includes(host)) return connectDirectly.apply(this, args);

    // Writes wait while this is set.
    Object.assign(this, { connecting: true });
    if (onConnect) this.once("connect", onConnect);
    const target = `${host.includes(":") ? `[${host}]` : host}:${options.port}`;
    openTunnel(proxy, target)
      .then((tunnel) => relay(this, tunnel))
      .catch((error) => this.destroy(error));
    return this;
  };
}

/** `connect` takes options, or a port and a host, or a path. Node passes them on as one array. */
function normalise(args: Untyped[]): [TcpSocketConnectOpts, (() => void) | undefined] {
  const all = Array.isArray(args[0]) ? args[0] : args;
  const [first, second] = all;
  const onConnect = all.find((it) => typeof it === "function");
  if (typeof first === "object") return [first, onConnect];
  const host = typeof second === "string" ? second : undefined;
  return [Number(first) >= 0 ? { port: first, host } : ({ path: first } as Untyped), onConnect];
}

function openTunnel(proxy: TcpSocketConnectOpts, target: string): Promise<Socket> {
  return new Promise((resolve, reject) => {
    if (/[^!-~]/.test(target)) throw new TypeError(`\`${target}\` is not a host and a port`);
    const tunnel: Socket = connectDirectly.call(new Socket({ allowHalfOpen: true }), proxy);
    let received = Buffer.alloc(0);
    const read = (chunk: Buffer) => {
      received = Buffer.concat([received, chunk]);
      const end = received.indexOf("\r\n\r\n");
      if (end < 0) return;
      tunnel
        .off("data", read)
        .pause()
        .unshift(received.subarray(end + 4));
      const status = received.toString("latin1", 9, 12);
      if (status === "200") return resolve(tunnel);
      tunnel.destroy();
      reject(refusalOf(target, status));
    };
    tunnel.on("data", read).on("error", reject);
    tunnel.once("end", () => reject(refusalOf(target, "")));
    tunnel.write(`CONNECT ${target} HTTP/1.1\r\nHost: ${target}\r\n\r\n`);
  });
}

function refusalOf(target: string, status: string): Error {
  const message =
    status === "403"
      ? `the bot may not connect to ${target}: it needs the host in \`hosting.egressDomains\`, ` +
        'the consent of the server\'s `[network]`, and in an eval `effect: "read"`'
      : `${target} could not be reached`;
  return Object.assign(new Error(message), { code: "ECONNREFUSED" });
}

/** A socket cannot take over another's connection, so the two are joined over loopback. */
async function relay(socket: Socket, tunnel: Socket): Promise<void> {
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (inner) => {
    server.close();
    inner.on("error", () => tunnel.destroy()).pipe(tunnel);
    tunnel.on("error", () => inner.destroy()).pipe(inner);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => {
    server.close();
    tunnel.end().resume();
  };
  if (socket.destroyed) return close();
  socket.once("error", close);
  connectDirectly.call(socket, { host: "127.0.0.1", port: (server.address() as AddressInfo).port });
}
