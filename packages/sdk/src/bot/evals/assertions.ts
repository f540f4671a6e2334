// What can be said of one turn, or of all of them.

import type { Artifact } from "../host/protocol.js";
import { Aborted, Handle, type Ledger } from "./ledger.js";
import { accepts, matchesValue, show } from "./matching.js";
import type { Mention } from "./protocol.js";
import type {
  DataMatcher,
  EvalEvent,
  InputRequest,
  SubagentMatcher,
  ToolCall,
  ToolMatcher,
  TurnData,
  ValueMatcher,
} from "./types.js";

/** A call, an event or a write, as matchers see it. */
interface Seen {
  name: string;
  fields: Record<string, unknown>;
  turn: number;
  event?: number;
}

interface Finding {
  passed: boolean;
  message: string;
  about?: Seen | undefined;
}

type Matcher = { count?: unknown };

export class Assertions {
  readonly #ledger: Ledger;
  readonly #turns: readonly TurnData[];

  /** `turns` may grow. An assertion is about those that there are when it is made. */
  constructor(ledger: Ledger, turns: readonly TurnData[]) {
    this.#ledger = ledger;
    this.#turns = turns;
  }

  succeeded(): Handle {
    const failed = this.#turns.find((turn) => !turn.ok);
    const message = failed?.error ?? `the delivery was ignored: ${failed?.ignored}`;
    return this.#note("succeeded", [], { passed: !failed, message: failed ? message : "" });
  }

  /** The last delivery woke nothing. */
  ignored(): Handle {
    const passed = this.#turns.at(-1)?.ignored !== undefined;
    return this.#note("ignored", [], { passed, message: "the bot took it up" });
  }

  calledTool(name: string, matcher?: ToolMatcher): Handle {
    return this.#note(
      "calledTool",
      [name, matcher],
      present(this.#calls(), name, matcher),
      mention("tool", name),
    );
  }

  notCalledTool(name: string, matcher?: Omit<ToolMatcher, "count">): Handle {
    const found = this.#calls().filter(matching(name, matcher));
    return this.#note("notCalledTool", [name, matcher], none(found), mention("tool", name));
  }

  toolOrder(names: readonly string[]): Handle {
    const order = names.map((name) => matching(name));
    return this.#note(
      "toolOrder",
      [names],
      inOrder(this.#calls(), order),
      mention("tool", ...names),
    );
  }

  usedNoTools(): Handle {
    return this.#note("usedNoTools", [], none(this.#calls()));
  }

  maxToolCalls(most: number): Handle {
    const { length } = this.#calls();
    const message = `there were ${length}`;
    return this.#note("maxToolCalls", [most], { passed: length <= most, message });
  }

  noFailedActions(): Handle {
    const failed = this.#calls().filter((call) => call.fields.status === "failed");
    return this.#note("noFailedActions", [], none(failed));
  }

  loadedSkill(name: string): Handle {
    return this.#note("loadedSkill", [name], present(this.#calls(skillOf), name));
  }

  calledSubagent(name: string, matcher?: SubagentMatcher): Handle {
    const found = present(this.#calls(subagentOf), name, matcher);
    return this.#note("calledSubagent", [name, matcher], found);
  }

  taggedArtifact(kind?: string, predicate?: (artifact: Artifact) => unknown): Handle {
    const all = this.#turns.flatMap((turn) => turn.artifacts);
    const passed = all.some(
      (it) => (kind ?? it.kind) === it.kind && (!predicate || accepts(predicate, it)),
    );
    return this.#note("taggedArtifact", [kind, predicate], {
      passed,
      message: `found ${show(all)}`,
    });
  }

  event(type: string, matcher?: DataMatcher): Handle {
    return this.#note(
      "event",
      [type, matcher],
      present(this.#events(), type, matcher),
      mention("event", type),
    );
  }

  notEvent(type: string, matcher?: Omit<DataMatcher, "count">): Handle {
    const found = this.#events().filter(matching(type, matcher));
    return this.#note("notEvent", [type, matcher], none(found), mention("event", type));
  }

  eventOrder(matchers: readonly (string | ({ type: string } & DataMatcher))[]): Handle {
    const order = matchers.flatMap((matcher) => {
      const { type, count, ...rest } = typeof matcher === "string" ? { type: matcher } : matcher;
      return Array.from({ length: typeof count === "number" ? count : 1 }, () =>
        matching(type, rest),
      );
    });
    const types = matchers.map((it) => (typeof it === "string" ? it : it.type));
    return this.#note(
      "eventOrder",
      [matchers],
      inOrder(this.#events(), order),
      mention("event", ...types),
    );
  }

  eventsSatisfy(label: string, predicate: (events: EvalEvent[]) => unknown): Handle {
    const events = this.#turns.flatMap((turn) => turn.events);
    return this.#note("eventsSatisfy", [label], {
      passed: accepts(predicate, events),
      message: "",
    });
  }

  /** `type` is an effect's, such as `review`, or the name of a tool that was captured. */
  wrote(type: string, matcher?: DataMatcher): Handle {
    return this.#note(
      "wrote",
      [type, matcher],
      present(this.#writes(), type, matcher),
      mention("write", type),
    );
  }

  notWrote(type: string, matcher?: Omit<DataMatcher, "count">): Handle {
    const found = this.#writes().filter(matching(type, matcher));
    return this.#note("notWrote", [type, matcher], none(found), mention("write", type));
  }

  wroteNothing(): Handle {
    return this.#note("wroteNothing", [], none(this.#writes()));
  }

  /** Returns the first that matches, or ends the test. */
  requireToolCall(name: string, matcher?: ToolMatcher): ToolCall {
    const found = present(this.#calls(), name, matcher);
    this.#note("requireToolCall", [name, matcher], found, mention("tool", name));
    const call = this.#calls().find(matching(name, matcher));
    if (!found.passed || !call) throw new Aborted();
    return call.fields as unknown as ToolCall;
  }

  /** Returns the call that waits for approval, or ends the test. */
  requireInputRequest(
    matcher?: string | { toolName?: ValueMatcher; input?: ValueMatcher },
  ): InputRequest {
    const wanted = typeof matcher === "string" ? { toolName: matcher } : (matcher ?? {});
    const all = this.#turns.at(-1)?.inputRequests ?? [];
    const request = all.find((it) => matchesValue(wanted, { ...it, input: it.args }));
    const message = `found ${show(all)}`;
    this.#note("requireInputRequest", [matcher], { passed: request !== undefined, message });
    if (!request) throw new Aborted();
    return request;
  }

  #note(
    assertion: string,
    given: unknown[],
    { passed, message, about }: Finding,
    mentions: Mention[] = [],
  ): Handle {
    // Otherwise every "not" would hold, in a test that forgot to await its message.
    if (this.#turns.length === 0) {
      throw new Error(`${assertion}() has no turn to look at: await t.send() or t.deliver() first`);
    }
    const shown = given.filter((it) => it !== undefined).map(show);
    const turn = about?.turn ?? this.#turns.at(-1)?.index;
    const name = `${assertion}(${shown.join(", ")})`;
    const score = Number(passed);
    return new Handle(
      this.#ledger.add({ name, score, message, turn, event: about?.event, mentions }),
    );
  }

  #calls(nameOf: (call: ToolCall) => string | undefined = (call) => call.name): Seen[] {
    return this.#turns.flatMap(({ toolCalls, index }) =>
      toolCalls.flatMap((call) => {
        const name = nameOf(call);
        return name ? [{ name, fields: { ...call }, turn: index, event: call.event }] : [];
      }),
    );
  }

  #events(): Seen[] {
    return this.#turns.flatMap(({ events, index: turn }) =>
      events.map((it) => ({ name: it.type, fields: { data: it.data }, turn, event: it.index })),
    );
  }

  #writes(): Seen[] {
    return this.#turns.flatMap(({ writes, index: turn }) =>
      writes.map((data) => ({ name: data.type, fields: { data }, turn })),
    );
  }
}

function mention(kind: Mention["kind"], ...all: string[]): Mention[] {
  return all.map((name) => ({ kind, name: String(name) }));
}

function skillOf({ name, input, status }: ToolCall): string | undefined {
  if (status !== "completed") return undefined;
  if (name === "skill") return input?.name;
  return name === "read" ? /skills\/([^/]+)\/SKILL\.md$/.exec(input?.path)?.[1] : undefined;
}

function subagentOf({ name, input }: ToolCall): string | undefined {
  return name === "task" ? (input?.subagent ?? "general") : undefined;
}

function matching(name: string, matcher: object = {}): (seen: Seen) => boolean {
  const fields = Object.entries(matcher).filter(([key, it]) => key !== "count" && it !== undefined);
  return (seen) =>
    seen.name === name &&
    fields.every(([key, wanted]) => {
      if (!(key in seen.fields)) throw new TypeError(`a matcher of ${name} has no \`${key}\``);
      return matchesValue(wanted, seen.fields[key]);
    });
}

function present(all: Seen[], name: string, matcher: Matcher = {}): Finding {
  const count = all.filter(matching(name, matcher)).length;
  const passed = matcher.count === undefined ? count > 0 : matchesValue(matcher.count, count);
  const about = all.filter((seen) => seen.name === name).at(-1);
  if (!about) return { passed, message: `found ${names(all)}` };
  const keys = Object.keys(matcher).filter((key) => key !== "count");
  const had = keys.map((key) => `${key} ${show(about.fields[key])}`).join(", ");
  return { passed, message: count > 0 ? `${count} matched` : `the last had ${had}`, about };
}

function none(found: Seen[]): Finding {
  return { passed: found.length === 0, message: `found ${names(found)}`, about: found[0] };
}

function inOrder(all: Seen[], order: ((seen: Seen) => boolean)[]): Finding {
  const reached = all.reduce((next, seen) => next + Number(order[next]?.(seen) ?? false), 0);
  return { passed: reached === order.length, message: `found ${names(all)}` };
}

function names(all: Seen[]): string {
  return all.map((seen) => seen.name).join(", ") || "none";
}
