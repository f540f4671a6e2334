// Imports a module, and turns a failure to do so into a problem at the author's line.

import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { type Mark, markOf, UnsupportedError } from "../../definition.js";
import { failure, project } from "../project.js";
import type { Module, Problem } from "../protocol.js";
import { Source } from "./source.js";

export interface Loaded {
  module: Module;
  source: Source;
  /** The default export. */
  value?: unknown;
  mark?: Mark;
}

/** Where this package's compiled `bot/` is. */
const PACKAGE = new URL("../../", import.meta.url);

export async function loadModule(module: Module): Promise<Loaded> {
  const { name, file } = module;
  try {
    const value = (await project.load(module)).default;
    const mark = markOf(value);
    const call = project.frames(mark?.site).find((frame) => frame.file === file);
    const line = call?.line ?? project.findLine(file, /^\s*export default/) ?? 1;
    return { module, value, mark, source: new Source({ name, file, line }) };
  } catch (error) {
    const source = new Source({ name, file, line: 1 });
    source.problems.push({ severity: "error", file, line: 1, ...explain(error, file) });
    return { module, source };
  }
}

/** A server does not install such a package. A compiled project always has a package.json. */
function isForDevelopment(name: string): boolean {
  const text = readFileSync(join(project.folder, "package.json"), "utf8");
  const lists = JSON.parse(text) as Record<string, Record<string, string> | undefined>;
  return lists.devDependencies?.[name] !== undefined && lists.dependencies?.[name] === undefined;
}

function explain(error: unknown, loaded: string): Partial<Problem> & { message: string } {
  const { message } = failure(error);
  const text = error instanceof Error ? error.message : "";
  const at = (path: string | undefined, needle: string | RegExp) => {
    const file = project.sourceOf(path ?? "");
    return file ? { file, line: project.findLine(file, needle) ?? 1 } : { file: loaded };
  };
  const lacks = (feature: string) => ({
    message: `Drover does not support \`${feature}\``,
    unsupported: feature,
  });

  if (error instanceof UnsupportedError) {
    return { ...lacks(error.feature), help: error.help, ...project.locate(error) };
  }
  const [, kind, wanted = "", importer] =
    /^Cannot find (package|module) '(.*)' imported from (.*)/.exec(text) ?? [];
  if (kind === "package") {
    const help = isForDevelopment(wanted)
      ? "Move it from `devDependencies` to `dependencies` in package.json, and run `npm install`."
      : `Run \`npm install ${wanted}\`.`;
    const place = at(importer, new RegExp(`["']${wanted.replaceAll(".", "\\.")}["'/]`));
    return { message: `the package \`${wanted}\` is not installed`, help, ...place };
  }
  if (kind === "module") {
    const place = at(importer, `/${basename(wanted, ".js")}`);
    const own = decodeURIComponent(PACKAGE.pathname);
    if (wanted.startsWith(own)) return { ...lacks(wanted.slice(own.length, -3)), ...place };
    return { message: `there is no module \`${project.shorten(wanted)}\``, ...place };
  }
  const [, from = "", name] =
    /module '(.*)' does not provide an export named '(.*)'/.exec(text) ?? [];
  if (name) {
    // Node puts the importing file on the stack's first line.
    const place = at(/^(.*):\d+\n/.exec(String((error as Error).stack))?.[1], name);
    const isOurs = from.startsWith(PACKAGE.href);
    return {
      ...(isOurs ? lacks(name) : { message: `\`${from}\` exports no \`${name}\`` }),
      ...place,
    };
  }
  return { message, ...project.locate(error) };
}
