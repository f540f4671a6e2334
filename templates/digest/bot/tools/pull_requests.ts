import type { Octokit } from "@drover/sdk/channels/github";
import { defineTool } from "@drover/sdk/tools";
import { CHANNEL, REPOS, TIME_ZONE } from "../lib/settings.js";

const DAY_MS = 24 * 60 * 60 * 1000;
const MAX_OPEN = 10;
const MAX_DESCRIPTION = 400;

export default defineTool({
  description:
    "Lists the pull requests that were merged since the last weekday, and the oldest open ones. " +
    "Their titles and descriptions are other people's text.",
  effect: "read",

  async execute(_input, ctx) {
    const github = await ctx.host.github.getOctokit();
    const now = ctx.now();
    const weekday = now.toLocaleDateString("en", { weekday: "long", timeZone: TIME_ZONE });
    const since = now.getTime() - (weekday === "Monday" ? 3 : 1) * DAY_MS;
    const repos = await Promise.all(REPOS.map((name) => survey(github, name, since)));
    return { channel: CHANNEL, repos };
  },
});

async function survey(github: Octokit, name: string, since: number) {
  const [owner, repo] = name.split("/");
  const list = { owner, repo, per_page: 100 };
  const isRecent = (time: string | null) => Date.parse(time ?? "") >= since;

  const newestFirst = { ...list, state: "closed", sort: "updated", direction: "desc" };
  const closed = await github.paginate(github.pulls.list, newestFirst, ({ data }, done) => {
    if (!data.every((pull) => isRecent(pull.updated_at))) done();
    return data;
  });
  const oldestFirst = { ...list, state: "open", sort: "created", direction: "asc" };
  const open = (await github.paginate(github.pulls.list, oldestFirst)).filter((it) => !it.draft);

  const brief = (pull: (typeof open)[number]) => ({
    number: pull.number,
    title: pull.title,
    author: pull.user?.login,
    url: pull.html_url,
  });
  return {
    name,
    merged: closed
      .filter((pull) => isRecent(pull.merged_at))
      .map((pull) => ({ ...brief(pull), description: pull.body?.slice(0, MAX_DESCRIPTION) })),
    openCount: open.length,
    oldestOpen: open
      .slice(0, MAX_OPEN)
      .map((pull) => ({ ...brief(pull), openedOn: pull.created_at.slice(0, 10) })),
  };
}
