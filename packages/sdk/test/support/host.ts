// Plays Drover's part: lays out a compiled bot, starts the host program, and talks over its pipe.

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import type { TestContext } from "node:test";
import { fileURLToPath } from "node:url";

// biome-ignore lint/suspicious/noExplicitAny: frames are compared with what they should be
export type Json = any;

const PACKAGE = new URL(".", import.meta.resolve("@drover/sdk/package.json"));

const KINDS: Record<string, string> = {
  agent: "agent",
  artifacts: "artifacts",
  instructions: "instructions",
  tools: "tool",
  skills: "skill",
  subagents: "subagent",
  "mcp-connections": "connection",
  "host-connections": "hostConnection",
  channels: "channel",
  hooks: "hook",
  schedules: "schedule",
  reminders: "reminder",
  extensions: "extension",
};

export const SESSION = { id: "s1", channelId: "http", mode: "chat", purpose: "live", auth: null };

export class Host {
  log = "";
  /** What the program has asked of Drover. */
  readonly asked: { method: string; scope: string; params: Json }[] = [];
  /** Drover's answers, by method. */
  answers: Record<string, (params: Json) => unknown> = {};
  readonly child: ChildProcessWithoutNullStreams;
  readonly #news = new EventEmitter().setMaxListeners(0);
  lastId = 0;

  /** `files` holds JavaScript by its path below `bot/`, without the ending. */
  constructor(test: TestContext, files: Record<string, string>, env: NodeJS.ProcessEnv = {}) {
    const folder = layOut(files);
    const main = fileURLToPath(new URL("dist/bot/host/main.js", PACKAGE));
    this.child = spawn(process.execPath, [main, folder], { env });
    this.child.stderr.on("data", (text) => {
      this.log += text;
      this.#news.emit("change");
    });
    createInterface(this.child.stdout).on("line", (line) => {
      if (line.startsWith("{")) void this.#receive(JSON.parse(line));
    });
    test.after(() => {
      this.child.kill();
      rmSync(folder, { recursive: true });
    });
  }

  async #receive(frame: Json): Promise<void> {
    const { id, method, scope, params, printed } = frame;
    if (printed !== undefined) {
      this.log += `${printed}\n`;
      return void this.#news.emit("change");
    }
    if (!method) return void this.#news.emit(`answer ${id}`, frame);
    this.asked.push({ method, scope, params });
    this.#news.emit("change");
    if (id === undefined) return;
    try {
      const answer = this.answers[method];
      if (!answer) throw new Error(`${method} was not expected`);
      this.write({ id, result: await answer(params) });
    } catch (error) {
      this.write({ id, error: { message: (error as Error).message } });
    }
  }

  write(frame: unknown): void {
    this.child.stdin.write(`${JSON.stringify(frame)}\n`);
  }

  /** The whole response. */
  async frame(method: string, params: unknown = {}): Promise<Json> {
    const id = ++this.lastId;
    this.write({ id, method, scope: `scope-${id}`, params });
    const signal = AbortSignal.timeout(60_000);
    return (await once(this.#news, `answer ${id}`, { signal }))[0];
  }

  async request(method: string, params: unknown = {}): Promise<Json> {
    const { result, error } = await this.frame(method, params);
    if (error) throw new Error(`${error.message}\n${this.log}`);
    return result;
  }

  call(name: string, input: unknown = {}, more: object = {}): Promise<Json> {
    return this.request("tool.call", { name, input, callId: "c1", session: SESSION, ...more });
  }

  paramsOf(method: string): Json[] {
    return this.asked.filter((it) => it.method === method).map((it) => it.params);
  }

  async until(holds: () => boolean): Promise<void> {
    const signal = AbortSignal.timeout(60_000);
    while (!holds()) await once(this.#news, "change", { signal });
  }
}

function layOut(files: Record<string, string>): string {
  const folder = mkdtempSync(join(tmpdir(), "drover bot "));
  // The project's own Zod is the older one, whose `zod/v4` cannot convert its schemas by a method.
  mkdirSync(join(folder, "node_modules"));
  symlinkSync(new URL("node_modules/zod3", PACKAGE), join(folder, "node_modules/zod"));
  symlinkSync(new URL("node_modules/zod", PACKAGE), join(folder, "node_modules/zod4"));
  writeFileSync(join(folder, "package.json"), '{"type":"module"}');
  const modules = Object.entries(files).flatMap(([path, code]) => {
    const file = `bot/${path}.js`;
    mkdirSync(dirname(join(folder, file)), { recursive: true });
    const resolved = code.replace(/@drover\/sdk[\w/]*/g, (name) => import.meta.resolve(name));
    writeFileSync(join(folder, file), resolved);
    const [slot = "", name = slot] = path.split("/");
    return KINDS[slot] ? [{ kind: KINDS[slot], name, file, compiled: file }] : [];
  });
  writeFileSync(join(folder, "drover-index.json"), JSON.stringify({ name: "probe", modules }));
  return folder;
}

/** A tool's module, of which `fields` start on line 2. */
export function tool(fields: string, preamble = ""): string {
  return `import { defineTool } from "@drover/sdk/tools"; ${preamble}
    export default defineTool({ description: "A tool.", ${fields} });`;
}
