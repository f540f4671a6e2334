// Extensions are not supported. These exist so that `validate` can name each mount.

import { type Unsupported, type Untyped, unsupported } from "./definition.js";

const HELP = "Copy its tools, skills and connections into `bot/`.";

export function defineExtension(_extension: Record<string, Untyped>): {
  (config?: unknown): Unsupported;
  config: Untyped;
} {
  return Object.assign(() => unsupported("defineExtension", HELP), { config: {} });
}

const absent =
  (name: string) =>
  (_options?: unknown): Unsupported =>
    unsupported(name, HELP);

export const cursorPlugin = absent("cursorPlugin");
export const disable = absent("disable");
export const disableTool = absent("disableTool");
export const disableHook = absent("disableHook");
