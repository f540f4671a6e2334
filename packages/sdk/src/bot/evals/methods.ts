// The host program's side of `drover eval`.

import { failure } from "../host/project.js";
import type { Call, Methods } from "../host/rpc.js";
import { type Case, type Found, findCases, modelName } from "./cases.js";
import { EvalContext } from "./context.js";
import { Aborted, Ledger } from "./ledger.js";
import type { FileReporter, ListedCase, Outcome } from "./protocol.js";
import { inScope } from "./scope.js";
import type { EvalReporter, Reporter } from "./types.js";

let found: Promise<Found> | undefined;

/** The files are loaded once in a process, so that a file's cases can share its variables. */
function withCases<T>(call: Call, work: (found: Found) => T | Promise<T>): Promise<T> {
  return inScope(call, async () => {
    found ??= findCases();
    return work(await found);
  });
}

export const methods: Methods = {
  "eval.list": (_, call) =>
    withCases(call, ({ cases, config, problems }) => ({
      cases: cases.map(listed),
      config: { ...config, judge: modelName(config.judge), reporters: ofFiles(config.reporters) },
      problems,
    })),

  "eval.run": ({ id, iteration, iterations }, call) =>
    withCases(call, ({ cases }) => {
      const wanted = cases.find((it) => it.id === id);
      if (!wanted) throw new Error(`its file no longer defines ${id}`);
      const ledger = new Ledger(wanted.file);
      return run(wanted, new EvalContext(call, ledger, iteration, iterations), ledger);
    }),

  "eval.report": ({ hook, ids, payload }, call) =>
    withCases(call, async ({ cases, config }) => {
      const owners = [config, ...cases.filter((it) => ids.includes(it.id))];
      for (const reporter of new Set(owners.flatMap((it) => it.reporters ?? []))) {
        await (reporter as EvalReporter)[hook]?.(payload as never);
      }
      return null;
    }),
};

async function run({ test }: Case, t: EvalContext, ledger: Ledger): Promise<Outcome> {
  const { checks, metrics, logs } = ledger;
  const errors: unknown[] = [];
  for (const work of [() => test(t), () => ledger.settle()]) {
    try {
      await work();
    } catch (error) {
      if (!(error instanceof Aborted)) errors.push(error);
    }
  }
  if (errors.length === 0) return { checks, metrics, logs };
  const error = failure(errors[0]);
  const isSkipped = error.code === "skipped";
  return { checks, metrics, logs, ...(isSkipped ? { skipped: error.message } : { error }) };
}

function listed({ test: _, repo, pullRequest, slack, issue, ...it }: Case): ListedCase {
  return {
    ...it,
    tags: [...(it.tags ?? [])],
    judge: modelName(it.judge),
    fixture: { repo, pullRequest, slack, issue },
    reporters: ofFiles(it.reporters),
  };
}

function ofFiles(reporters: readonly Reporter[] = []): FileReporter[] {
  const kinds: unknown[] = ["junit", "artifacts"];
  return reporters.filter((it): it is FileReporter => "kind" in it && kinds.includes(it.kind));
}
