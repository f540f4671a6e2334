// Which of a GitHub channel's handlers hears of what.

import {
  defaultGitHubAuth,
  type GitHubChannel,
  type GitHubContext,
} from "../../channels/github.js";
import type { Untyped } from "../../definition.js";
import type { Activity, ChannelActivity, Trigger } from "../protocol.js";
import type { Heard } from "./activity.js";
import * as read from "./github-payloads.js";
import { hostOf, type Scope } from "./services.js";

type HandlerName = Exclude<keyof GitHubChannel & `on${string}`, "onStart" | "onStop">;

interface Webhook {
  /** Drover's triggers, without `github.`. */
  kinds: string[];
  /** The first that the channel has is called, and if it has none, `onEvent`. */
  handlers?: Partial<Record<HandlerName, (payload: Untyped) => unknown>>;
}

/** An Actions workflow run is one check suite. Drover hears of no others. */
const WEBHOOKS: Record<string, Webhook> = {
  pull_request: {
    kinds: ["draft_opened", "pr_opened", "pr_pushed", "pr_merged", "pr_label"],
    handlers: { onPullRequest: read.pullRequest },
  },
  issue_comment: { kinds: ["pr_comment", "issue_comment"], handlers: { onComment: read.comment } },
  pull_request_review_comment: { kinds: ["review_comment"], handlers: { onComment: read.comment } },
  issues: { kinds: ["issue_label"], handlers: { onIssue: read.issue } },
  check_run: { kinds: ["check_completed"], handlers: { onCheckRun: read.check } },
  status: { kinds: ["check_completed"], handlers: { onStatus: read.status } },
  workflow_run: {
    kinds: ["workflow_completed"],
    handlers: { onWorkflowRun: read.check, onCheckSuite: read.suite },
  },
  check_suite: { kinds: [], handlers: { onCheckSuite: read.suite } },
  pull_request_review: { kinds: ["review_submitted"] },
  pull_request_review_thread: { kinds: ["thread_resolved", "thread_unresolved"] },
  push: { kinds: ["push"] },
};

function handlerFor(channel: GitHubChannel, event: string): HandlerName | undefined {
  const names = Object.keys(WEBHOOKS[event]?.handlers ?? {}) as HandlerName[];
  const name =
    names.find((it) => channel[it] || it === "onComment") ?? (channel.onEvent && "onEvent");
  const listed = name === "onCheckSuite" ? "check_suite" : event;
  return channel.webhookEvents?.includes(listed) === false ? undefined : name;
}

export function githubTriggers(channel: GitHubChannel): Trigger[] {
  const heard = Object.entries(WEBHOOKS).filter(([event]) => handlerFor(channel, event));
  const kinds = new Set(heard.flatMap(([, { kinds }]) => kinds));
  return [...kinds].map((kind) => ({ on: `github.${kind}` }));
}

function eventOf({ kinds }: Activity): string {
  const isIt = (webhook: Webhook) => webhook.kinds.some((kind) => kinds.includes(`github.${kind}`));
  return Object.entries(WEBHOOKS).find(([, webhook]) => isIt(webhook))?.[0] ?? "";
}

export async function hearGitHub(
  scope: Scope,
  channel: GitHubChannel,
  delivery: ChannelActivity,
): Promise<Heard> {
  const { activity } = delivery;
  const event = (delivery.payload ? delivery.event : undefined) ?? eventOf(activity);
  const payload: Untyped = delivery.payload ?? read.payloadOf(activity, event);
  const context = contextOf(scope, delivery, event, payload);
  const { repository, conversation } = context;
  const prefix = conversation.kind === "pull_request" ? "pr" : "issue";
  const number = conversation.pullRequestNumber ?? conversation.issueNumber;
  const heard = {
    auth: defaultGitHubAuth(context),
    continuationToken: number ? `${prefix}:${repository.fullName}#${number}` : undefined,
  };

  const name = handlerFor(channel, event);
  if (!name) return { ...heard, result: null };
  const handler = channel[name];
  if (!handler) {
    const isForUs = mentions(payload.comment?.body ?? "", channel.botName ?? delivery.botName);
    return { ...heard, result: isForUs ? {} : null };
  }
  const particulars = WEBHOOKS[event]?.handlers?.[name]?.(payload) ?? { eventName: event, payload };
  const happening: Untyped = { action: payload.action ?? "", raw: payload, ...particulars };
  return { ...heard, result: await handler(context, happening) };
}

function mentions(text: string, botName: string | null | undefined): boolean {
  const wanted = botName?.toLowerCase().replace(/^@|\[bot\]$/g, "");
  const names = text.toLowerCase().matchAll(/(?<![\w/@.-])@([\w-]+)(?![\w/-])/g);
  return [...names].some(([, name]) => name === wanted);
}

function contextOf(
  scope: Scope,
  { activity, deliveryId }: ChannelActivity,
  event: string,
  payload: Untyped,
): GitHubContext {
  const fullName: string = payload.repository?.full_name ?? activity.place?.id ?? "";
  const [owner = "", repo = ""] = fullName.split("/");
  const { topic } = activity;
  const number = topic ? Number(topic.id) : undefined;
  const isPull = topic?.kind === "pull_request";
  const host = hostOf(scope);
  return {
    repository: { owner, name: repo, fullName, defaultBranch: payload.repository?.default_branch },
    sender: read.user(payload.sender),
    conversation: {
      kind: isPull ? "pull_request" : topic ? "issue" : "repository",
      pullRequestNumber: isPull ? number : undefined,
      issueNumber: number,
    },
    deliveryId,
    eventName: event,
    payload,
    github: host.github,
    host,
    thread: {
      async post(body) {
        if (!number) throw new Error("this event belongs to no pull request or issue");
        const { issues } = (await host.github.getOctokit()).rest;
        const { data } = await issues.createComment({ owner, repo, issue_number: number, body });
        return { id: data?.id, url: data?.html_url };
      },
    },
  };
}
