// The reporters that write files. Paths are relative to the project.

import type { FileReporter } from "./protocol.js";

export type { EvalReporter } from "./types.js";

export function JUnit(options: { filePath: string; suiteName?: string }): FileReporter {
  return { ...options, kind: "junit" };
}

/** Writes `summary.json`, `results.jsonl` and `evals/<id>.json`. */
export function Artifacts(options: { dir: string }): FileReporter {
  return { ...options, kind: "artifacts" };
}
