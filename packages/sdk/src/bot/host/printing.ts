// What the bot's code prints, line by line.

import { StringDecoder } from "node:string_decoder";

/** More than the log keeps, so that a secret is still whole where Drover cuts the line. */
const MAX_LINE = 64 << 10;

/**
 * Hands `send` each line that is written to `process.stdout` or `process.stderr`, for it to write
 * with `writeOut`. Returns a function that sends a line which has no end yet.
 */
export function takePrinted(
  send: (line: string) => void,
  writeOut: NodeJS.WriteStream["write"],
): () => void {
  const { stdout, stderr } = process;
  const decoder = new StringDecoder();
  let unfinished = "";

  function print(chunk: string | Uint8Array, ...rest: unknown[]): boolean {
    const encoding = rest.find((it): it is BufferEncoding => typeof it === "string");
    const bytes = typeof chunk === "string" ? Buffer.from(chunk, encoding) : chunk;
    const lines = (unfinished + decoder.write(bytes as Buffer)).split("\n");
    unfinished = lines.pop()?.slice(0, MAX_LINE) ?? "";
    for (const line of lines) send(line.slice(0, MAX_LINE));
    const done = rest.find((it): it is () => void => typeof it === "function");
    if (done) writeOut("", done);
    return !stdout.writableNeedDrain;
  }

  function finishLine(): void {
    if (unfinished) print("\n");
  }

  stdout.write = print;
  stderr.write = print;
  // Whoever is told to wait listens to the stream that it wrote to.
  stdout.on("drain", () => stderr.emit("drain"));
  process.on("exit", finishLine);
  return finishLine;
}
