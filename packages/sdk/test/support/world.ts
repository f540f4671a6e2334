// A private home, a scripted model and the real binary, for one file's tests. Node gives each file
// a process, and so a bridge, of its own.

import assert from "node:assert/strict";
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, type TestContext, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import type { AgentOptions, Run, SDKMessage } from "@drover/sdk";
import { Model } from "./model.js";

/** Only a test that is already failing waits this long. */
const DEADLINE_MS = 120_000;
export const KEY = "the-admin-key-of-a-server-under-test";

const built = fileURLToPath(new URL("../../../../target/debug/drover", import.meta.url));
export const binary = process.env.DROVER_BIN ?? built;
export const root = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "drover-sdk-")));
export const model = new Model();
const children = new Set<ChildProcess>();

const config = `
model = "lab/coder"
providers.lab = { api = "chat", base_url = "${await model.start()}" }
models."lab/coder" = { price = { input = 1000.0, output = 1000.0 } }
models."lab/other" = { aliases = ["second"] }
server = { file_repos = ["${root}"] }
`;

for (const name of Object.keys(process.env)) {
  if (name !== "PATH" && !name.startsWith("NODE_")) delete process.env[name];
}
Object.assign(process.env, { HOME: folder(), DROVER_HOME: home(), DROVER_BIN: binary });
Object.assign(process.env, { TMPDIR: folder(), GIT_CONFIG_NOSYSTEM: "1" });

after(() => {
  for (const child of children) child.kill("SIGKILL");
  model.stop();
  fs.rmSync(root, { recursive: true, force: true, maxRetries: 5 });
});

export function it(name: string, body: (context: TestContext) => Promise<void>): void {
  void test(name, { timeout: DEADLINE_MS }, body);
}

export function folder(files: Record<string, string> = {}): string {
  const path = fs.mkdtempSync(join(root, "folder-"));
  for (const [name, text] of Object.entries(files)) {
    fs.mkdirSync(join(path, name, ".."), { recursive: true });
    fs.writeFileSync(join(path, name), text);
  }
  return path;
}

function home(): string {
  return folder({ "config.toml": config });
}

export function git(cwd: string, ...args: string[]): string {
  const identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"];
  return execFileSync("git", [...identity, ...args], { cwd, encoding: "utf8" });
}

/** A bare repository with one commit. */
export function remote(files: Record<string, string> = {}): { url: string; path: string } {
  const [source, path] = [folder({ "README.md": "# Sample\n", ...files }), folder()];
  git(source, "init", "--quiet", "--initial-branch=main");
  git(source, "add", ".");
  git(source, "commit", "--quiet", "--message=Start");
  git(source, "clone", "--quiet", "--bare", ".", path);
  return { url: `file://${path}`, path };
}

export function start(program: string, args: string[], env: object = {}): ChildProcess {
  const child = spawn(program, args, { cwd: root, env: { ...process.env, ...env } });
  children.add(child);
  return child;
}

/** Starts `drover serve`, and makes it this process's server. */
export async function serve(at = home(), port = "0") {
  const env = { DROVER_HOME: at, DROVER_ADMIN_KEY: KEY };
  const child = start(binary, ["serve", "--listen", `127.0.0.1:${port}`], env);
  child.stderr?.resume();
  const url = (await firstLine(child)).replace("Listening on ", "");
  Object.assign(process.env, { DROVER_URL: url, DROVER_API_KEY: KEY });
  const restart = async () => {
    child.kill("SIGKILL");
    await once(child, "exit");
    await serve(at, new URL(url).port);
  };
  return { url, restart };
}

export async function firstLine({ stdout }: ChildProcess): Promise<string> {
  assert(stdout);
  for await (const line of createInterface({ input: stdout })) return line;
  assert.fail("the process printed nothing");
}

/** The options that put an agent in each of the two runtimes. */
export const PLACES: Record<string, () => AgentOptions> = {
  local: () => ({ local: { cwd: folder() } }),
  cloud: () => ({ cloud: {} }),
};

export async function until(condition: () => unknown): Promise<void> {
  const deadline = Date.now() + DEADLINE_MS;
  while (!condition()) {
    assert(Date.now() < deadline, `waited in vain until ${condition}`);
    await sleep(10);
  }
}

export async function messagesOf(run: Run): Promise<SDKMessage[]> {
  const messages = [];
  for await (const message of run.stream()) messages.push(message);
  return messages;
}

export function textOf(messages: SDKMessage[]): string {
  const blocks = messages.flatMap((it) => (it.type === "assistant" ? it.message.content : []));
  return blocks.map((block) => (block.type === "text" ? block.text : "")).join("");
}

/** Reads the run's stream until the model has said `text`. */
export async function hear(run: Run, text: string): Promise<void> {
  const messages = [];
  for await (const message of run.stream()) {
    messages.push(message);
    if (textOf(messages).includes(text)) return;
  }
  assert.fail(`the run ended without ${text}: ${JSON.stringify(messages)}`);
}

/** The live processes whose arguments hold `text`. */
export function processes(text: string): Array<{ pid: number; parent: number }> {
  return fs.readdirSync("/proc").flatMap((name) => {
    try {
      const args = fs.readFileSync(`/proc/${name}/cmdline`, "utf8").replaceAll("\0", " ");
      const parent = /^PPid:\s+(\d+)/m.exec(fs.readFileSync(`/proc/${name}/status`, "utf8"))?.[1];
      const isMatch = /^\d+$/.test(name) && args.includes(text);
      return isMatch ? [{ pid: Number(name), parent: Number(parent) }] : [];
    } catch {
      return [];
    }
  });
}

export function bridgesOf(parent: number | undefined): number[] {
  const bridges = processes(" bridge --watch-stdin").filter((it) => it.parent === parent);
  return bridges.map(({ pid }) => pid);
}
