// Where the binary and the server are: what `Drover.configure` was told, else the environment.

import { compact } from "./objects.js";

type Name = keyof typeof VARIABLES;

const VARIABLES = { url: "DROVER_URL", apiKey: "DROVER_API_KEY", binary: "DROVER_BIN" };
const configured: Partial<Record<Name, string | null>> = {};

export function setting(name: Name): string | undefined {
  return configured[name] ?? (process.env[VARIABLES[name]] || undefined);
}

export function configure(changes: typeof configured): void {
  Object.assign(configured, compact(changes));
}
