// The APIs of GitLab, Bitbucket and Gitea, and a pull request on any forge.

import type { Untyped } from "../definition.js";
import type { ForgeName, PullCall } from "../host/protocol.js";
import type { Back } from "../host/rpc.js";
import { type ForgeResponse, linkedPage, type Params, queryOf, requester } from "./requests.js";

export type { ForgeName, ForgeResponse };

export interface ForgeApi {
  /** Any route below the API's root, such as `"GET /projects/{project}/labels"`. */
  request(route: string, params?: Params): Promise<ForgeResponse>;
  /** The items of all its pages. */
  paginate<Item = Untyped>(route: string, params?: Params): Promise<Item[]>;
}

export interface PullRequestId {
  forge: ForgeName;
  /** Its whole name, such as `acme/shop`. */
  repo: string;
  number: number;
}

export interface PullRequestState {
  number: number;
  url: string;
  title: string;
  body: string;
  authorLogin: string;
  state: "open" | "closed";
  draft: boolean;
  merged: boolean;
  headRef: string;
  headSha: string;
  baseRef: string;
}

export interface ChangedFile {
  path: string;
  previousPath: string | null;
  /** The hunks of its diff. `null` if the file is binary, too large or only moved. */
  patch: string | null;
}

export interface NewReview {
  /** Default: `comment`. */
  verdict?: "comment" | "approve" | "request_changes";
  body: string;
  /** With it, the review is not posted if the head has moved. */
  commit?: string;
  findings?: {
    path: string;
    line: number;
    startLine?: number;
    onOldSide?: boolean;
    body: string;
  }[];
}

/** `id` is 0 if the write was only recorded, or is `queued` until the forge is back. */
export interface Posted {
  id: number;
  url: string;
  queued?: true;
}

export interface PullRequestApi {
  get(): Promise<PullRequestState>;
  files(): Promise<ChangedFile[]>;
  comment(body: string): Promise<Posted>;
  review(review: NewReview): Promise<Posted>;
  requestReviewers(reviewers: string[]): Promise<Posted>;
}

export function createForgeApi(back: Back, forge: ForgeName): ForgeApi {
  const request = requester(back, forge);
  return {
    request,
    async paginate(route, params) {
      const pages: Untyped[][] = [];
      for (let position: Params | undefined = {}; position; ) {
        const page = await request(route, { ...params, ...position });
        // Some routes wrap their list, and Gitea may give `null` for an empty one.
        const items = [page.data, ...Object.values(page.data ?? {})].find(Array.isArray) ?? [];
        if (items.length === 0 || JSON.stringify(items) === JSON.stringify(pages.at(-1))) break;
        pages.push(items);
        // Some of Gitea's lists have pages but no links, and others give everything as every page.
        const guess = forge === "gitea" && !page.headers.link && { page: pages.length + 1 };
        position = linkedPage(page) ?? queryOf(page.data.next) ?? (guess || undefined);
      }
      return pages.flat();
    },
  };
}

export function createPullRequestApi(back: Back, id: PullRequestId): PullRequestApi {
  const { forge, repo, number } = id;
  const ask = (call: Pick<PullCall, "action"> & Params): Promise<Untyped> =>
    back("pull.call", { ...call, forge, repo, number });
  return {
    async get() {
      const pull = await ask({ action: "get" });
      return {
        number: pull.number,
        url: pull.url,
        title: pull.title,
        body: pull.body,
        authorLogin: pull.author,
        state: pull.is_open ? "open" : "closed",
        draft: pull.is_draft,
        merged: Boolean(pull.merge_commit),
        headRef: pull.head_branch,
        headSha: pull.head_commit,
        baseRef: pull.base_branch,
      };
    },
    files: () => ask({ action: "files" }),
    comment: (body) => ask({ action: "comment", body }),
    review: (review) => ask({ ...review, action: "review" }),
    requestReviewers: (reviewers) => ask({ action: "requestReviewers", reviewers }),
  };
}
