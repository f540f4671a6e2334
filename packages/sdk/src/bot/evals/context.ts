// The `t` that a test is given.

import { readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { format } from "node:util";
import { project } from "../host/project.js";
import type { Call } from "../host/rpc.js";
import { Assertions } from "./assertions.js";
import { modelName } from "./cases.js";
import { type Expectation, share } from "./expectations.js";
import { Aborted, Handle, type Ledger } from "./ledger.js";
import { show, textOf } from "./matching.js";
import type { Rubric } from "./protocol.js";
import type {
  Delivery,
  EvalEvent,
  JudgeOptions,
  ToolCall,
  Turn,
  TurnData,
  Write,
} from "./types.js";

export interface SendOptions {
  workspaceFiles?: Record<string, string>;
  /** A folder of texts, relative to the project. The bot works on a copy. */
  workspaceDir?: string;
}

export interface GradeOptions extends JudgeOptions {
  /** What to grade, in the place of the last reply. */
  on?: unknown;
}

type Grade = (expected: string, options?: GradeOptions) => Handle;

export interface Judge extends Record<Rubric, Grade> {
  /** The judge's own words. Put what the bot wrote into `fenceUntrusted`. */
  model(prompt: string, options?: JudgeOptions): Promise<string>;
}

/** As Drover has it, for a grade with no threshold. */
const USUAL_THRESHOLD = 0.5;

export class EvalContext extends Assertions {
  readonly turns: Turn[];
  readonly signal: AbortSignal;
  /** From 1. */
  readonly iteration: number;
  readonly iterations: number;
  readonly judge: Judge;
  readonly #call: Call;
  readonly #ledger: Ledger;

  constructor(call: Call, ledger: Ledger, iteration: number, iterations: number) {
    const turns: Turn[] = [];
    super(ledger, turns);
    this.turns = turns;
    this.signal = call.signal;
    this.iteration = iteration;
    this.iterations = iterations;
    this.#call = call;
    this.#ledger = ledger;
    this.judge = {
      closedQA: this.#grader("closedQA"),
      factuality: this.#grader("factuality"),
      summarizes: this.#grader("summarizes"),
      sql: this.#grader("sql"),
      model: (prompt, options) => call.back("eval.ask", { prompt, model: modelName(options) }),
    };
  }

  get reply(): string {
    return this.turns.at(-1)?.message ?? "";
  }

  get sessionId(): string | undefined {
    return this.turns.at(-1)?.sessionId ?? undefined;
  }

  get events(): EvalEvent[] {
    return this.turns.flatMap((turn) => turn.events);
  }

  get toolCalls(): ToolCall[] {
    return this.turns.flatMap((turn) => turn.toolCalls);
  }

  get writes(): Write[] {
    return this.turns.flatMap((turn) => turn.writes);
  }

  /** Runs a turn. The options count only for the first. */
  send(message: string, options: SendOptions = {}): Promise<Turn> {
    const { workspaceDir, workspaceFiles } = this.turns.length === 0 ? options : {};
    const folder = workspaceDir === undefined ? [] : texts(resolve(project.folder, workspaceDir));
    const files = { ...Object.fromEntries(folder), ...workspaceFiles };
    return this.#take(this.#call.back("eval.send", { message, files }));
  }

  /** Makes something happen in the case's fixture, and runs whatever that wakes. */
  deliver(delivery: Delivery): Promise<Turn> {
    return this.#take(this.#call.back("eval.deliver", delivery));
  }

  /** Answers the calls that wait for approval, and lets their turn go on. */
  respond(approved: boolean): Promise<Turn> {
    return this.#take(this.#call.back("eval.respond", { approved }));
  }

  check(value: unknown, expectation: Expectation): Handle {
    return new Handle(this.#hold(value, expectation));
  }

  /** Returns the value, or ends the test. */
  require<T>(value: T, expectation: Expectation): T {
    const check = Object.assign(this.#hold(value, expectation), { severity: "gate" });
    if (check.score < (check.threshold ?? USUAL_THRESHOLD)) throw new Aborted();
    return value;
  }

  /** From 0 to 1. It is soft. */
  score(name: string, value: number): Handle {
    return new Handle(this.#ledger.add({ name, score: share(value ?? NaN), severity: "soft" }));
  }

  metric(name: string, value: number): void {
    this.#ledger.metrics[name] = value;
  }

  log(...values: unknown[]): void {
    this.#ledger.logs.push(format(...values));
  }

  skip(reason = "no reason was given"): never {
    throw Object.assign(new Error(reason), { code: "skipped" });
  }

  #hold(value: unknown, { name, score, severity, threshold }: Expectation) {
    if (typeof score !== "function") {
      throw new TypeError("t.check and t.require take an expectation, such as includes(text)");
    }
    const message = `the value was ${show(value)}`;
    return this.#ledger.add({ name, score: score(value), severity, threshold, message });
  }

  #take(answer: Promise<TurnData>): Promise<Turn> {
    const take = (data: TurnData) => {
      const expectOk = (): Turn => {
        turn.succeeded();
        if (!data.ok) throw new Aborted();
        return turn;
      };
      const turn: Turn = Object.assign(new Assertions(this.#ledger, [data]), data, { expectOk });
      this.turns.push(turn);
      return turn;
    };
    return this.#ledger.expect(answer.then(take));
  }

  #grader(rubric: Rubric): Grade {
    return (expected, options = {}) => {
      const turn = this.turns.at(-1);
      const name = `judge.${rubric}(${show(expected)})`;
      const check = this.#ledger.add({ name, score: 0, turn: turn?.index });
      const output = "on" in options ? textOf(options.on) : this.reply;
      const question = { rubric, expected, input: turn?.input ?? "", output };
      const grading = this.#call.back("eval.grade", { question, model: modelName(options) });
      void this.#ledger.expect(
        grading.then(
          ({ score, reason }) => Object.assign(check, { score, message: reason }),
          (error) => {
            this.#ledger.checks.splice(this.#ledger.checks.indexOf(check), 1);
            throw error;
          },
        ),
      );
      return new Handle(check);
    };
  }
}

function texts(folder: string, prefix = ""): [string, string][] {
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry): [string, string][] => {
    const [path, name] = [join(folder, entry.name), prefix + entry.name];
    if (entry.name === ".git" || entry.name === "node_modules") return [];
    return entry.isDirectory() ? texts(path, `${name}/`) : [[name, readFileSync(path, "utf8")]];
  });
}
