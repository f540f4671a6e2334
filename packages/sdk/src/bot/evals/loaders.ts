// Datasets, by their paths in the project. Drover parses them, as it does a TOML case's.

import type {} from "./protocol.js";
import { anyScope } from "./scope.js";
import type { Loose } from "./types.js";

async function load<T = Loose>(path: string): Promise<T> {
  return (await anyScope().back("eval.load", { path })) as T;
}

export const loadJson = load;
export const loadYaml = load;

/** A row for each line. */
export function loadJsonl<Row = Loose>(path: string): Promise<Row[]> {
  return load(path);
}
