import type { ArtifactsApi } from "./artifacts.js";
import type { ChannelSession, HostContext, SendOptions } from "./context.js";
import { type Awaitable, define, type Untyped } from "./definition.js";
import type { Reminder } from "./host/protocol.js";

export type ReminderInfo = Reminder & { continuationToken?: string; status: "armed" };

/** It takes one of `every`, `cron`, `delay` and `at`, and one of `prompt` and `handler`. */
export interface ReminderInput {
  purpose: string;
  /** The conversation to wake. Default: the current one. */
  channelId?: string;
  continuationToken?: string;
  /** Such as `"30m"`, or milliseconds. */
  every?: string | number;
  cron?: string;
  delay?: string | number;
  at?: string | Date;
  prompt?: string;
  /** In words, for the model: when to cancel the reminder. */
  until?: string;
  /** The default export of a module of `reminders/`, or its name. */
  handler?: ReminderDefinition<Untyped> | string;
  args?: Record<string, unknown>;
  /** A second reminder with the same key replaces the first. */
  key?: string;
}

export interface RemindersApi {
  create(reminder: ReminderInput): Promise<ReminderInfo>;
  createReminder(reminder: ReminderInput): Promise<ReminderInfo>;
  list(filter?: {
    channelId?: string;
    continuationToken?: string;
    purpose?: string;
    /** Only those that are armed are kept. */
    status?: string;
  }): Promise<ReminderInfo[]>;
  cancel(id: string, reason?: string): Promise<boolean>;
}

export interface ReminderFireContext<Args = Record<string, unknown>> {
  args: Args;
  reminder: ReminderInfo;
  host: HostContext;
  artifacts: ArtifactsApi;
  /** Starts a turn in the reminder's conversation. */
  followup(input: SendOptions & { message: string }): Promise<ChannelSession>;
  cancel(reason?: string): Promise<void>;
}

export interface ReminderDefinition<Args = Record<string, unknown>> {
  /** `{ action: "stop" }` ends the reminder. */
  run(
    context: ReminderFireContext<Args>,
  ): Awaitable<{ action: string } | undefined> | Awaitable<void>;
}

export function defineReminder<Args = Record<string, unknown>>(
  reminder: ReminderDefinition<Args>,
): ReminderDefinition<Args> {
  return define("reminder", reminder);
}
