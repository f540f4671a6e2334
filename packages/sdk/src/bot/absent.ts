// Names that a folder may import from the package's root, for features that Drover lacks.

import { UnsupportedError, type Untyped, unsupported } from "./definition.js";

const fileSystem =
  (name: string) =>
  (..._layers: unknown[]): Untyped =>
    unsupported(name, "Put the files in `bot/sandbox/workspace/`, or send `workspaceFiles`.");

export const tempFs = fileSystem("tempFs");
export const unionFs = fileSystem("unionFs");
export const overlayFs = fileSystem("overlayFs");
export const readOnlyFs = fileSystem("readOnlyFs");

export function serve(_project: unknown, _options?: unknown): Promise<Untyped> {
  throw new UnsupportedError("serve()", "Run `drover dev`, or `drover serve --bot DIR`.");
}

export function loadProject(_folder: string, _options?: unknown): Promise<Untyped> {
  throw new UnsupportedError("loadProject()", "Run `drover validate`, or `drover info`.");
}
