// What an eval's author writes, and is given.

import type { Artifact, SessionEvent } from "../host/protocol.js";
import type { Assertions } from "./assertions.js";
import type { EvalContext } from "./context.js";
import type { FileReporter } from "./protocol.js";

/** A folder, relative to the project, or texts by their paths. */
export type Tree = string | Record<string, string>;

/** What a case brings along. Drover serves it in the place of GitHub, Slack and a tracker. */
export interface Fixture {
  repo?: { name?: string; branch?: string; files?: Tree } | undefined;
  pullRequest?: PullRequestFixture | undefined;
  slack?: { channel?: string; messages?: { author?: string; text: string }[] } | undefined;
  issue?:
    | {
        project?: string;
        title?: string;
        body?: string;
        author?: string;
        status?: string;
        priority?: string;
        labels?: string[];
        comments?: { author?: string; body: string }[];
        /** Of Sentry's stack trace, the innermost first. */
        frames?: { file: string; line: number; function?: string }[];
      }
    | undefined;
}

export interface PullRequestFixture {
  /** Laid over the repository's. */
  files?: Tree;
  removed?: string[];
  number?: number;
  branch?: string;
  title?: string;
  body?: string;
  author?: string;
  labels?: string[];
  draft?: boolean;
  comments?: { author?: string; body: string }[];
  reviews?: { author?: string; state?: string; body?: string }[];
  checks?: { name: string; conclusion: string; log?: string }[];
}

export interface Delivery {
  /** A trigger, such as `github.pr_opened`; or with a `payload`, `github` or `slack`. */
  on: string;
  text?: string;
  author?: string;
  /** GitHub's name for the payload's event. */
  event?: string;
  /** A JSON file, relative to the project. */
  payload?: string;
}

export interface EvalOptions extends Fixture {
  description?: string;
  tags?: readonly string[];
  timeoutMs?: number;
  /** From 1 to 100. */
  iterations?: number;
  judge?: JudgeOptions;
  reporters?: readonly Reporter[];
  metadata?: Record<string, unknown>;
  /** Make the bot's writes, instead of capturing them. */
  realWrites?: boolean;
}

export interface JudgeOptions {
  model?: string | { id: string };
}

export type Test = (t: EvalContext) => unknown;

export interface EvalCase extends EvalOptions {
  id: string;
  test: Test;
}

export type EvalDefinition = EvalOptions &
  ({ test: Test; cases?: never } | { cases: readonly EvalCase[]; test?: never });

export interface EvalConfig {
  /** From 1 to 200. */
  maxConcurrency?: number;
  timeoutMs?: number;
  judge?: JudgeOptions;
  reporters?: readonly Reporter[];
  /** Let a skipped case pass. */
  allowSkipped?: boolean;
  /** Has no effect: there is no playground. */
  maxPlaygroundRuns?: number;
}

export type Verdict = "passed" | "scored" | "skipped" | "failed";

export interface EvalResult {
  id: string;
  verdict: Verdict;
  reason: string | null;
  durationMs: number;
  turns: TurnData[];
  [more: string]: unknown;
}

export interface EvalReporter {
  onRunStart?(cases: { id: string; tags: string[] }[]): unknown;
  onEvalComplete?(result: EvalResult): unknown;
  onRunComplete?(
    summary: Record<Verdict, number> & { ok: boolean; results: EvalResult[] },
  ): unknown;
}

export type Reporter = EvalReporter | FileReporter;

export type ToolStatus = "completed" | "failed" | "pending" | "rejected";

// biome-ignore lint/suspicious/noExplicitAny: tests read these without declaring their shapes
export type Loose = any;

export interface ToolCall {
  callId: string;
  name: string;
  input: Loose;
  output: Loose;
  status: ToolStatus;
  /** Whether it was captured instead of run. */
  stubbed: boolean;
  /** The index of its last event. */
  event: number;
}

/** An effect's type and fields, or a captured tool's name with its `input`. */
export interface Write {
  type: string;
  [field: string]: Loose;
}

/** A call that waits for approval. */
export interface InputRequest {
  requestId: string;
  toolName: string;
  args: Loose;
  reason: string;
}

export type EvalEvent = Omit<SessionEvent, "data"> & { data: Loose };

export interface TurnData {
  /** From 0. */
  index: number;
  sessionId: string | null;
  /** What the bot was told. */
  input: string;
  /** Its last message. */
  message: string;
  ok: boolean;
  error?: string;
  /** Why the delivery woke nothing. */
  ignored?: string;
  events: EvalEvent[];
  toolCalls: ToolCall[];
  writes: Write[];
  artifacts: Artifact[];
  inputRequests: InputRequest[];
}

export type Turn = TurnData & Assertions & { expectOk(): Turn };

/** A literal, of which an object matches partly; a regular expression; or a predicate. */
export type ValueMatcher =
  ((value: Loose) => unknown) | RegExp | object | string | number | boolean | null;

export interface ToolMatcher {
  input?: ValueMatcher;
  output?: ValueMatcher;
  status?: ToolStatus | RegExp | ((status: ToolStatus) => unknown);
  count?: number | ((count: number) => unknown);
}

export interface SubagentMatcher extends ToolMatcher {
  callId?: ValueMatcher;
}

export interface DataMatcher {
  data?: ValueMatcher;
  count?: number | ((count: number) => unknown);
}
