// The compiled project, and the way back from its JavaScript to the author's files.

import { existsSync, readFileSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, sep } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { inspect } from "node:util";
import { type Failure, INDEX_FILE, type Index, type Module } from "./protocol.js";

export interface Position {
  file: string;
  line: number;
}

const SOURCE_ENDINGS = [".ts", ".mts", ".tsx"];

class Project {
  #folder?: string;
  #index?: Index;

  get folder(): string {
    this.#folder ??= realpathSync(process.argv[2] ?? ".");
    return this.#folder;
  }

  get index(): Index {
    this.#index ??= JSON.parse(readFileSync(join(this.folder, INDEX_FILE), "utf8")) as Index;
    return this.#index;
  }

  get stateRoot(): string {
    return this.index.stateRoot ?? tmpdir();
  }

  load(module: Module): Promise<Record<string, unknown>> {
    return import(pathToFileURL(join(this.folder, module.compiled)).href);
  }

  /** The innermost place in the author's own files that the error's stack names. */
  locate(error: unknown): Position | undefined {
    return this.frames(error)[0];
  }

  frames(error: unknown): Position[] {
    const stack = error instanceof Error ? String(error.stack) : "";
    const places = stack.matchAll(
      /^\s+at (?:async )?(?:.*? \()?((?:file:\/\/)?\/.*):(\d+):\d+\)?$/gm,
    );
    return [...places].flatMap(([, path = "", line]) => {
      const file = this.sourceOf(path);
      return file ? [{ file, line: Number(line) }] : [];
    });
  }

  /** The author's file behind a path or a `file:` address, unless it is a dependency's. */
  sourceOf(place: string): string | undefined {
    const path = place.startsWith("file:") ? fileURLToPath(place) : place;
    if (!path.startsWith(this.folder + sep)) return undefined;
    const file = path.slice(this.folder.length + 1);
    if (file.split(sep).includes("node_modules")) return undefined;
    const stem = file.replace(/\.m?js$/, "");
    const sources = [stem, ...SOURCE_ENDINGS.map((ending) => stem + ending)];
    return sources.find((it) => /\.m?tsx?$/.test(it) && existsSync(join(this.folder, it))) ?? file;
  }

  /** The first line of `file`, from line `from` on, that `pattern` matches. */
  findLine(file: string, pattern: RegExp | string, from = 1): number | undefined {
    const path = join(this.folder, file);
    const lines = existsSync(path) ? readFileSync(path, "utf8").split("\n") : [];
    const matches = (line: string) =>
      typeof pattern === "string" ? line.includes(pattern) : pattern.test(line);
    const index = lines.findIndex((line, index) => index + 1 >= from && matches(line));
    return index < 0 ? undefined : index + 1;
  }

  /** With paths as the author knows them. */
  shorten(text: string): string {
    return text
      .replaceAll(`${pathToFileURL(this.folder).href}/`, "")
      .replaceAll(this.folder + sep, "");
  }
}

export const project = new Project();

export function failure(error: unknown): Failure {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return {
    message: project.shorten(messageOf(error)),
    code: typeof code === "string" ? code : undefined,
    ...project.locate(error),
  };
}

/** With its cause, as `fetch` says only "fetch failed". */
function messageOf(error: unknown, depth = 0): string {
  if (!(error instanceof Error)) return typeof error === "string" ? error : inspect(error);
  const message = String(error.message || error.name);
  const cause = error.cause && depth < 3 ? messageOf(error.cause, depth + 1) : "";
  return message.includes(cause) ? message : `${message}: ${cause}`;
}

/** Writes to the bot's log, with only the author's own part of the stack. */
export function report(what: string, error: unknown): void {
  const frames = project.frames(error).map(({ file, line }) => `\n    at ${file}:${line}`);
  console.error(`${what}: ${failure(error).message}${frames.join("")}`);
}
