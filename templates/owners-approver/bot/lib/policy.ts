// What may be approved. Nothing here depends on the model.

import { compile, LOCATIONS, ownersOf, type Rule } from "./codeowners.js";

const MAX_FILES = 20;
const MAX_LINES = 300;
/** Always left to people. Written as in CODEOWNERS. */
const PROTECTED = [
  ...LOCATIONS,
  "/.github/",
  "/.gitlab/",
  "/.gitlab-ci.yml",
  "/.bitbucket/",
  "/bitbucket-pipelines.yml",
  "/.gitea/",
  "/.forgejo/",
  ".drover/",
  ".cursor/",
  ".gitmodules",
].map(compile);

export interface Change {
  /** A renamed file is here under both names. */
  paths: string[];
  files: number;
  lines: number;
  /** The files of which the forge shows no diff, so that their lines cannot be counted. */
  unseen: string[];
  isIntoDefaultBranch: boolean;
  /** Those of the base branch, if it has a CODEOWNERS. */
  rules: Rule[] | undefined;
  /** Whether this owner wrote the change, or has approved its newest commit. */
  standsBehind(owner: string): Promise<boolean>;
}

export interface Ruling {
  /** Empty if the policy allows an approval. */
  obstacles: string[];
  /** The owners whose word is missing. */
  awaited: string[];
}

export async function judge(change: Change): Promise<Ruling> {
  const obstacles: string[] = [];
  const awaited = new Set<string>();
  if (!change.isIntoDefaultBranch) {
    // Its author could write that branch's CODEOWNERS, and change the base once it is approved.
    return { obstacles: ["It does not go into the default branch."], awaited: [] };
  }
  if (!change.rules) return { obstacles: ["The base branch has no CODEOWNERS."], awaited: [] };
  if (change.files === 0) obstacles.push("It changes no files.");
  if (change.files > MAX_FILES) obstacles.push(`It changes more than ${MAX_FILES} files.`);
  if (change.lines > MAX_LINES) obstacles.push(`It changes more than ${MAX_LINES} lines.`);
  for (const path of change.unseen) obstacles.push(`${code(path)} has no diff to read.`);

  for (const path of change.paths) {
    const owners = ownersOf(change.rules, path);
    if (PROTECTED.some((pattern) => pattern.test(path))) {
      obstacles.push(`${code(path)} is protected.`);
    }
    if (owners.length === 0) {
      obstacles.push(`${code(path)} has no owner.`);
    } else if (!(await Promise.all(owners.map(change.standsBehind))).includes(true)) {
      obstacles.push(`${code(path)} needs ${owners.map(code).join(" or ")}.`);
      for (const owner of owners) awaited.add(owner);
    }
  }
  return { obstacles, awaited: [...awaited] };
}

/** So that a file's name stays text, and an owner's notifies nobody. */
function code(text: string): string {
  return `\`${text.replace(/[`\r\n]/g, "?")}\``;
}
