import { once } from "node:events";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";

/** How many bytes of the reply to a request get through before the connection is cut. */
export type Allowance = (method: string, path: string) => number;

/** An unreliable line to the server at `target`. */
export async function relay(target: string, allowance: Allowance) {
  const server = createServer((incoming, outgoing) => {
    const { method = "", url = "", headers } = incoming;
    let left = allowance(method, url);
    const forwarded = request(target + url, { method, headers, agent: false }, (reply) => {
      if (left === 0) return void outgoing.destroy();
      outgoing.writeHead(reply.statusCode ?? 502, { ...reply.headers, connection: "close" });
      reply.on("error", () => outgoing.destroy());
      reply.on("end", () => left > 0 && outgoing.end());
      reply.on("data", (chunk: Buffer) => {
        if (left <= 0) return;
        const passed = chunk.subarray(0, left);
        left -= chunk.length;
        const isLast = left <= 0;
        outgoing.write(passed, () => isLast && outgoing.destroy());
      });
    });
    outgoing.on("close", () => forwarded.destroy());
    incoming.pipe(forwarded).on("error", () => outgoing.destroy());
  });
  await once(server.unref().listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
