// A definition is a plain object, so that a unit test can call its functions. A mark on it tells
// the host program what it is and where it was written.

export type DefinitionKind =
  | "agent"
  | "instructions"
  | "tool"
  | "skill"
  | "connection"
  | "customChannel"
  | "githubChannel"
  | "gitlabChannel"
  | "bitbucketChannel"
  | "giteaChannel"
  | "slackChannel"
  | "hook"
  | "schedule"
  | "reminder"
  | "artifacts"
  | "unsupported";

export interface Mark {
  kind: DefinitionKind;
  /** Its stack has the line of the call. */
  site: Error;
}

const MARK = Symbol.for("drover.definition");

export function define<T extends object>(kind: DefinitionKind, fields: T): T {
  return { ...fields, [MARK]: { kind, site: new Error() } };
}

export function markOf(value: unknown): Mark | undefined {
  return (value as { [MARK]?: Mark } | null | undefined)?.[MARK];
}

/** Stands for a feature that Drover lacks, so that the folder loads and `validate` can name it. */
export interface Unsupported {
  feature: string;
  help: string;
}

export function unsupported(feature: string, help: string): Unsupported {
  return define("unsupported", { feature, help });
}

export class UnsupportedError extends Error implements Unsupported {
  override name = "UnsupportedError";
  readonly feature: string;
  readonly help: string;

  constructor(feature: string, help: string) {
    super(`Drover does not support \`${feature}\`. ${help}`);
    this.feature = feature;
    this.help = help;
  }
}

export type Awaitable<T> = T | Promise<T>;

// biome-ignore lint/suspicious/noExplicitAny: another service's JSON, whose shape only its reader knows
export type Untyped = any;
