// What the policy needs beyond `host.pullRequest`, in each forge's own API.

import type { ForgeContext, PullRequestId } from "@drover/sdk/channels/forge";

export type Host = ForgeContext["host"];

/** How each of this bot's approvals begins. */
export const APPROVED = "**Approved under the owners policy.**";

export interface Forge {
  defaultBranch(): Promise<string>;
  file(path: string, branch: string): Promise<string | undefined>;
  /** Where CODEOWNERS does not know the author by the login. */
  author?(): Promise<string>;
  /** Those that stand. */
  approvals(): Promise<{ id: string | number; name: string; commit?: string }[]>;
  /** This bot's approval. */
  withdraw(message: string): Promise<unknown>;
  isInTeam?(org: string, team: string, login: string): Promise<boolean>;
}

export function forgeOf(host: Host, pull: PullRequestId): Forge {
  return { github, gitlab, bitbucket, gitea }[pull.forge](host, pull);
}

function github(host: Host, pull: PullRequestId): Forge {
  const client = host.github.getOctokit();
  const api: Host["gitea"] = {
    request: async (route, params) => (await client).request(route, params),
    paginate: async (route, params) => (await client).paginate(route, { ...params, per_page: 100 }),
  };
  return {
    ...withReviews(api, pull, "PUT"),
    async file(path, ref) {
      const asked = api.request(`GET /repos/${pull.repo}/contents/{path}`, { path, ref });
      const file = await asked.catch(ifAbsent);
      return file && Buffer.from(file.data.content, "base64").toString();
    },
    async isInTeam(org, team, login) {
      const route = "GET /orgs/{org}/teams/{team}/memberships/{login}";
      const membership = await api.request(route, { org, team, login }).catch(ifAbsent);
      return membership?.data.state === "active";
    },
  };
}

function gitea({ gitea: api }: Host, pull: PullRequestId): Forge {
  return {
    ...withReviews(api, pull, "POST"),
    async file(path, ref) {
      const asked = api.request(`GET /repos/${pull.repo}/raw/{path}`, { path, ref });
      return (await asked.catch(ifAbsent))?.data;
    },
  };
}

/** What GitHub and Gitea share. They dismiss a review with different methods. */
function withReviews(api: Host["gitea"], { repo, number }: PullRequestId, method: string) {
  const route = `/repos/${repo}/pulls/${number}/reviews`;
  const isOurs = ({ body }: { body?: string }) => body?.startsWith(APPROVED);
  const stands = (it: { state: string; dismissed?: boolean }) =>
    it.state === "APPROVED" && !it.dismissed;
  return {
    defaultBranch: async () => (await api.request(`GET /repos/${repo}`)).data.default_branch,
    async approvals() {
      // Each person's last verdict counts. A mere comment changes none.
      const reviews = await api.paginate(`GET ${route}`);
      const verdicts = reviews.filter((it) => it.user && !it.state.startsWith("COMMENT"));
      return [...new Map(verdicts.map((it) => [it.user.login, it])).values()]
        .filter((it) => stands(it) && !isOurs(it))
        .map(({ user, commit_id }) => ({ id: user.id, name: user.login, commit: commit_id }));
    },
    async withdraw(message: string) {
      for (const { id } of (await api.paginate(`GET ${route}`)).filter(
        (it) => stands(it) && isOurs(it),
      )) {
        await api.request(`${method} ${route}/${id}/dismissals`, { message });
      }
    },
  };
}

function gitlab({ gitlab: api }: Host, { repo, number }: PullRequestId): Forge {
  const project = `/projects/${encodeURIComponent(repo)}`;
  const pull = `${project}/merge_requests/${number}`;
  return {
    defaultBranch: async () => (await api.request(`GET ${project}`)).data.default_branch,
    async file(file, ref) {
      const asked = api.request(`GET ${project}/repository/files/{file}/raw`, { file, ref });
      return (await asked.catch(ifAbsent))?.data;
    },
    async approvals() {
      const { data } = await api.request(`GET ${pull}/approvals`);
      const all: { user: { id: number; username: string } }[] = data.approved_by;
      return all.map(({ user }) => ({ id: user.id, name: user.username }));
    },
    withdraw: () => api.request(`POST ${pull}/unapprove`).catch(ifAbsent),
  };
}

/** People go by their UUIDs, since anyone can take another's nickname. */
function bitbucket({ bitbucket: api }: Host, { repo, number }: PullRequestId): Forge {
  const repository = `/repositories/${repo}`;
  const pull = `${repository}/pullrequests/${number}`;
  return {
    defaultBranch: async () => (await api.request(`GET ${repository}`)).data.mainbranch.name,
    async file(path, branch) {
      const { data } = await api.request(`GET ${repository}/refs/branches/{branch}`, { branch });
      const asked = api.request(`GET ${repository}/src/${data.target.hash}/{path}`, { path });
      return (await asked.catch(ifAbsent))?.data;
    },
    author: async () => (await api.request(`GET ${pull}`)).data.author.uuid,
    async approvals() {
      const { data } = await api.request(`GET ${pull}`);
      const all: { approved: boolean; user: { uuid: string } }[] = data.participants;
      return all
        .filter((it) => it.approved)
        .map(({ user }) => ({ id: user.uuid, name: user.uuid }));
    },
    withdraw: () => api.request(`DELETE ${pull}/approve`).catch(ifAbsent),
  };
}

/** Any other failure must stop the decision: it says nothing of what is there. */
function ifAbsent(error: { status?: number }): undefined {
  if (error.status !== 404) throw error;
  return undefined;
}
