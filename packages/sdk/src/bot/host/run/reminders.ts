// `ctx.host.reminders`.

import type { SessionInfo } from "../../context.js";
import type { ReminderInfo, ReminderInput, RemindersApi } from "../../reminders.js";
import type { Json, Reminder } from "../protocol.js";
import { type Scope, withoutNulls } from "./services.js";

const UNIT_MS: Record<string, number> = { ms: 1, s: 1e3, m: 6e4, h: 36e5, d: 864e5, w: 6048e5 };
const SPAN = /(\d+(?:\.\d+)?)\s*(ms|[smhdw])\s*/g;

function milliseconds(duration: string | number): number {
  const text = typeof duration === "number" ? `${duration}ms` : String(duration);
  let total = 0;
  const rest = text.replace(SPAN, (_span, amount: string, unit: string) => {
    total += Number(amount) * (UNIT_MS[unit] ?? 0);
    return "";
  });
  if (rest || total < 1)
    throw new TypeError(`\`${duration}\` is not a duration such as "90s" or "2h"`);
  return Math.round(total);
}

function instant({ at, delay }: ReminderInput): string | undefined {
  if (delay !== undefined) return new Date(Date.now() + milliseconds(delay)).toISOString();
  if (at === undefined) return undefined;
  if (Number.isNaN(new Date(at).getTime())) throw new TypeError(`\`${at}\` is not a time`);
  return new Date(at).toISOString();
}

function needOne(input: ReminderInput, ...names: (keyof ReminderInput)[]): void {
  if (names.filter((name) => input[name] !== undefined).length === 1) return;
  throw new TypeError(`a reminder takes exactly one of ${names.join(", ")}`);
}

export function recordOf(reminder: Reminder): ReminderInfo {
  const continuationToken = reminder.continuationKey ?? undefined;
  return { ...withoutNulls(reminder), continuationToken, status: "armed" };
}

export function remindersOf({ bot, call }: Scope, session?: SessionInfo): RemindersApi {
  async function create(input: ReminderInput): Promise<ReminderInfo> {
    needOne(input, "every", "cron", "delay", "at");
    needOne(input, "prompt", "handler");
    const { purpose, cron, prompt, until, key, continuationToken, handler, every } = input;
    const channelId = input.channelId ?? session?.channelId;
    if (!channelId || (!continuationToken && channelId !== session?.channelId)) {
      throw new TypeError("say whom the reminder wakes, with `channelId` and `continuationToken`");
    }
    const reminder = await call.back("reminders.create", {
      purpose,
      channelId,
      ...(continuationToken ? { continuationKey: continuationToken } : { sessionId: session?.id }),
      everyMs: every === undefined ? undefined : milliseconds(every),
      cron,
      at: instant(input),
      prompt,
      until,
      handler: handler === undefined ? undefined : bot.reminders.nameOf(handler),
      args: input.args as Json | undefined,
      key,
    });
    return recordOf(reminder);
  }

  return {
    create,
    createReminder: create,
    async list(filter = {}) {
      const wanted = Object.entries(filter).filter(([, value]) => value !== undefined);
      const { reminders } = await call.back("reminders.list", {});
      return reminders
        .map(recordOf)
        .filter((record) => wanted.every(([name, value]) => Reflect.get(record, name) === value));
    },
    cancel: async (id) => (await call.back("reminders.cancel", { id })).cancelled,
  };
}
