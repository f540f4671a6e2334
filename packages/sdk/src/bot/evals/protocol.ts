// The `eval.*` methods. Drover selects, times and reports the cases; this side runs their tests.

import type { Failure, Json } from "../host/protocol.js";
import type { Delivery, Fixture, TurnData } from "./types.js";

export type Severity = "gate" | "soft" | "atLeast";

export interface Check {
  name: string;
  /** From 0 to 1. Drover holds it against the threshold. */
  score: number;
  severity: Severity;
  threshold?: number | undefined;
  /** What was found. */
  message: string;
  line?: number | undefined;
  turn?: number | undefined;
  /** The index of the event that it is about. */
  event?: number | undefined;
  /** Drover fails the check if one of these cannot exist. */
  mentions?: Mention[];
}

export interface Mention {
  kind: "tool" | "write" | "event";
  name: string;
}

/** A reporter whose files Drover writes, since this process cannot write to the project. */
export type FileReporter =
  { kind: "junit"; filePath: string; suiteName?: string } | { kind: "artifacts"; dir: string };

export interface ListedCase {
  id: string;
  file: string;
  description?: string | undefined;
  tags: string[];
  timeoutMs?: number | undefined;
  iterations?: number | undefined;
  judge?: string | undefined;
  metadata?: Record<string, unknown> | undefined;
  realWrites?: boolean | undefined;
  fixture: Fixture;
  reporters: FileReporter[];
}

export interface Listing {
  cases: ListedCase[];
  config: {
    maxConcurrency?: number | undefined;
    timeoutMs?: number | undefined;
    judge?: string | undefined;
    allowSkipped?: boolean | undefined;
    reporters: FileReporter[];
  };
  problems: Failure[];
}

export interface Outcome {
  checks: Check[];
  metrics: Record<string, number>;
  logs: string[];
  skipped?: string;
  error?: Failure;
}

export type Rubric = "closedQA" | "factuality" | "summarizes" | "sql";

declare module "../host/protocol.js" {
  interface Requests {
    "eval.list": { params: Record<string, never>; result: Listing };
    "eval.run": { params: { id: string; iteration: number; iterations: number }; result: Outcome };
    /** Calls the author's reporters: those of the config, and those of these cases. */
    "eval.report": {
      params: {
        hook: "onRunStart" | "onEvalComplete" | "onRunComplete";
        ids: string[];
        payload: Json;
      };
      result: null;
    };
  }

  /** An error with the code `skipped` skips the case. */
  interface Callbacks {
    "eval.send": { params: { message: string; files: Record<string, string> }; result: TurnData };
    "eval.deliver": { params: Delivery; result: TurnData };
    "eval.respond": { params: { approved: boolean }; result: TurnData };
    "eval.grade": {
      params: {
        question: { rubric: Rubric; expected: string; input: string; output: string };
        model?: string | undefined;
      };
      result: { score: number; reason: string };
    };
    "eval.ask": { params: { prompt: string; model?: string | undefined }; result: string };
    /** A dataset, by its path in the project. */
    "eval.load": { params: { path: string }; result: Json };
  }
}
