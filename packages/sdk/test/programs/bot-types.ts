// Only compiled: what authors write must pass a strict check, and their slips must not.

import { defineAgent, type HookContext, type HostKvApi, prompt } from "@drover/sdk";
import { defineChannel, GET, POST, sharedSecretAuth } from "@drover/sdk/channels";
import { defaultGitHubAuth, githubChannel } from "@drover/sdk/channels/github";
import { gitlabChannel } from "@drover/sdk/channels/gitlab";
import { defaultOnAppMention, slackChannel } from "@drover/sdk/channels/slack";
import { defineConnection } from "@drover/sdk/connections";
import { defineHook } from "@drover/sdk/hooks";
import { defineReminder } from "@drover/sdk/reminders";
import { defineSchedule } from "@drover/sdk/schedules";
import { defineTool } from "@drover/sdk/tools";
import { z } from "zod";
import { z as z3 } from "zod3";

defineAgent({ description: prompt`Sells`, tools: ["read"], budget: { runUsd: 1 } });

const lookup = defineTool({
  description: "Zod 4",
  inputSchema: z.object({ number: z.number().default(1) }),
  effect: ({ number }) => (number > 1 ? "write" : "read"),
  async execute({ number }, ctx) {
    const octokit = await ctx.host.github.getOctokit();
    const pull = { owner: "acme", repo: "shop", pull_number: number };
    const { data } = await octokit.rest.pulls.get(pull);
    const files = await octokit.paginate(octokit.rest.pulls.listFiles, pull);
    // @ts-expect-error: the client has a type although Octokit is not installed
    octokit.rest.absent;
    const reviews = await octokit.rest.pulls.listReviews(pull);
    await (ctx.host.kv satisfies HostKvApi).put(
      "labels",
      data.labels.map((label) => label.name),
    );
    const { messages } = await (await ctx.host.slack.getClient()).conversations.history({});
    const texts = [...reviews.data.map((it) => it.body), messages?.map((it) => it.text)];
    return { head: data.head.sha as string, paths: files.map((file) => file.filename), texts };
  },
});
export const head = async (ctx: never): Promise<string> =>
  (await lookup.execute({ number: 1 }, ctx)).head;

defineTool({
  description: "Zod 3",
  inputSchema: z3.object({ sku: z3.string().transform(Number) }),
  needsApproval: ({ sku }) => sku > 2,
  // @ts-expect-error: it is a number by now
  execute: ({ sku }) => sku.trim(),
});
defineTool({ description: "Plain", inputSchema: { type: "object" }, execute: ({ any }) => any });
defineTool({ description: "Script", execution: "agent", script: "cat" });
// @ts-expect-error: no such effect
defineTool({ description: "Slip", effect: "reads", execute() {} });

const desk = defineChannel<{ ticket: string }>({
  state: { ticket: "" },
  auth: [sharedSecretAuth({ header: "X-Key", secret: "KEY" })],
  routes: [
    POST("/", {
      bodySchema: z.object({ text: z.string() }),
      handler: async (_request, { body, send }) => Response.json(await send(body.text)),
    }),
    GET("/", {
      querySchema: z3.object({ id: z3.string() }),
      // @ts-expect-error: not in the schema
      handler: (_request, { query }) => Response.json(query.name),
    }),
  ],
  events: { "message.completed": ({ data }, { state }) => data.text + state.ticket.trim() },
});

githubChannel({
  onPullRequest: async (ctx, pr) => (pr.draft ? null : { auth: defaultGitHubAuth(ctx) }),
  onCheckSuite: (ctx, suite) => ({ task: () => ctx.thread.post(`${suite.pullRequests[0]?.url}`) }),
});
slackChannel({ onChannelPost: async () => ({}), onReactionAdded: defaultOnAppMention });
gitlabChannel({ projects: ["a"], onNote: (_ctx, note) => ({ context: note.body }) });
defineConnection({ url: "https://crm.test", auth: ({ id }) => ({ headers: { id } }) });
defineConnection({ tools: { echo: { description: "Echo", execute: ({ text }) => text } } });
defineHook({
  events: { "*": (event, _ctx: HookContext) => event.type === "turn.failed" && event.data.message },
});
const handler = defineReminder({
  run: async ({ args }) => ({ action: args.id ? "skip" : "stop" }),
});
defineSchedule({
  cron: "0 9 * * *",
  async run({ receive, appAuth, host }) {
    await receive(desk, { message: "Report", auth: appAuth });
    await host.reminders.create({ purpose: "poll", every: "1h", handler });
  },
});
