// Starts one service of `emulate` on loopback, writes its address to a file, and ends with stdin.

import fs from "node:fs";
import net from "node:net";

const { addressFile, ...options } = JSON.parse(process.argv[2]);
const { createEmulator } = await import(`${process.env.NODE_PATH}/emulate/dist/api.js`);

const probe = net.createServer();
await new Promise((resolve) => probe.listen(0, "127.0.0.1", resolve));
const { port } = probe.address();
await new Promise((resolve) => probe.close(resolve));

await createEmulator({ ...options, port, hostname: "127.0.0.1" });
fs.writeFileSync(`${addressFile}.new`, `http://127.0.0.1:${port}`);
fs.renameSync(`${addressFile}.new`, addressFile);
process.stdin.on("end", () => process.exit()).resume();
