// The tools that a setting turns on.

import type { ServerTool, ToolContext } from "../../tools.js";
import type { ArtifactsManifest } from "../protocol.js";

const text = (description: string) => ({ type: "string", description });

/** The model may see and cancel only those of its own conversation. */
async function ownReminders({ host, session }: ToolContext) {
  const all = await host.reminders.list({ channelId: session.channelId });
  return all.filter(({ sessionId, continuationKey }) =>
    sessionId ? sessionId === session.id : continuationKey === session.continuationKey,
  );
}

export const REMINDER_TOOLS: Record<string, ServerTool> = {
  reminders_create: {
    description:
      "Have this conversation woken later with a prompt. Give exactly one of delay, at, every and cron.",
    effect: "write",
    inputSchema: {
      type: "object",
      properties: {
        purpose: text("A short label."),
        prompt: text("What you are told when it fires."),
        delay: text("Once, after a time such as 2h."),
        at: text("Once, at an RFC 3339 time."),
        every: text("Again and again, at an interval such as 30m."),
        cron: text("Five fields, in UTC."),
        until: text("When you should cancel it."),
      },
      required: ["purpose", "prompt"],
    },
    execute: ({ purpose, prompt, delay, at, every, cron, until }, { host }) =>
      host.reminders.create({ purpose, prompt, delay, at, every, cron, until }),
  },
  reminders_list: {
    description: "List this conversation's reminders.",
    effect: "read",
    execute: (_input, context) => ownReminders(context),
  },
  reminders_cancel: {
    description: "Cancel one of this conversation's reminders.",
    effect: "idempotent",
    inputSchema: { type: "object", properties: { id: { type: "string" } }, required: ["id"] },
    async execute({ id }, context) {
      const isOwn = (await ownReminders(context)).some((reminder) => reminder.id === id);
      return { cancelled: isOwn && (await context.host.reminders.cancel(id)) };
    },
  },
};

export function artifactTool({ kinds }: ArtifactsManifest): ServerTool {
  const lines = Object.entries(kinds).map(([name, { description = "", schema }]) => {
    return `- ${name}: ${description}${schema ? ` Its data: ${JSON.stringify(schema)}` : ""}`;
  });
  return {
    description: `Record a lasting result of your work. The kinds:\n${lines.join("\n")}`,
    // It changes nothing outside Drover, and evals assert on what it stores.
    effect: "read",
    inputSchema: {
      type: "object",
      properties: {
        kind: { type: "string", enum: Object.keys(kinds) },
        data: { type: "object" },
        title: { type: "string" },
        key: text("A second artifact with the same key replaces the first."),
      },
      required: ["kind", "data"],
    },
    async execute({ kind, data, title, key }, { artifacts }) {
      return { id: (await artifacts.tag({ kind, data, title, key, source: "model" })).id };
    },
  };
}
