// Finds the cases that a project's eval files define.

import { failure, project } from "../host/project.js";
import type { Failure, Module } from "../host/protocol.js";
import { isRecord } from "./matching.js";
import type { EvalConfig, EvalDefinition, EvalOptions, JudgeOptions, Test } from "./types.js";

export interface Case extends EvalOptions {
  id: string;
  file: string;
  test: Test;
}

export interface Found {
  cases: Case[];
  config: EvalConfig;
  problems: Failure[];
}

const SHARED = ["timeoutMs", "judge", "reporters"];
const CONFIG_KEYS = [...SHARED, "maxConcurrency", "allowSkipped", "maxPlaygroundRuns"];
const CASE_KEYS = [
  ...SHARED,
  ...["id", "test", "description", "tags", "iterations", "metadata"],
  ...["realWrites", "repo", "pullRequest", "slack", "issue"],
];

export async function findCases(): Promise<Found> {
  const found: Found = { cases: [], config: {}, problems: [] };
  for (const module of project.index.modules) {
    if (module.kind !== "eval" && module.kind !== "evalConfig") continue;
    try {
      const exported: unknown = (await project.load(module)).default;
      if (module.kind === "eval") found.cases.push(...casesOf(module, await exported));
      else found.config = checked(exported, CONFIG_KEYS, "defineEvalConfig");
    } catch (error) {
      found.problems.push({ file: module.file, ...failure(error) });
    }
  }
  return found;
}

export function modelName({ model }: JudgeOptions = {}): string | undefined {
  return typeof model === "object" ? model.id : model;
}

function casesOf({ name: id, file }: Module, exported: unknown): Case[] {
  if (!Array.isArray(exported)) return expand(id, file, exported);
  if (exported.length === 0) throw new Error("the list that it exports is empty");
  return exported.flatMap((it, index) =>
    expand(`${id}/${String(index).padStart(4, "0")}`, file, it),
  );
}

function expand(id: string, file: string, exported: unknown): Case[] {
  const { cases, test, ...shared } = checked<EvalDefinition>(
    exported,
    [...CASE_KEYS, "cases"],
    "defineEval",
  );
  if (typeof test === "function" && cases === undefined) return [{ ...shared, id, file, test }];
  if (test !== undefined || !Array.isArray(cases) || cases.length === 0) {
    throw new Error("defineEval takes either a `test` function or a list of `cases`");
  }
  return cases.map((entry) => {
    const own = checked<Case>(entry, CASE_KEYS, "a case");
    if (typeof own.id !== "string" || typeof own.test !== "function") {
      throw new Error("each of `cases` has an `id` and a `test` function");
    }
    return {
      ...shared,
      ...own,
      id: `${id}/${own.id}`,
      file,
      tags: [...new Set([...(shared.tags ?? []), ...(own.tags ?? [])])],
      reporters: [...(shared.reporters ?? []), ...(own.reporters ?? [])],
      metadata: { ...shared.metadata, ...own.metadata },
    };
  });
}

function checked<T>(value: unknown, keys: string[], what: string): T {
  if (!isRecord(value)) throw new Error(`it must \`export default ${what}({ ... })\``);
  const odd = Object.keys(value).find((key) => !keys.includes(key));
  if (odd) throw new Error(`${what} has no option \`${odd}\`. It takes ${keys.join(", ")}`);
  return value as T;
}
