// CODEOWNERS, by GitHub's rules.

export interface Rule {
  pattern: RegExp;
  /** `@user`, `@{uuid}`, `@organisation/team` or an email address. None: nobody owns the files. */
  owners: string[];
}

/** GitHub reads the first of these that exists. */
export const LOCATIONS = [".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS"];

const OWNER = /^(@[\w.-]+(\/[\w.-]+)*|@\{[\w-]+\}|[^@\s]+@[^@\s]+)$/;

/** Like GitHub, it skips a line that is not valid. */
export function parse(text: string): Rule[] {
  return text.split(/\r?\n/).flatMap((line) => {
    const [glob, ...owners] = line.replace(/(^|\s)#.*/, "").match(/(?:\\.|\S)+/g) ?? [];
    if (!glob || /^!|(?<!\\)\[/.test(glob) || !owners.every((it) => OWNER.test(it))) return [];
    return [{ pattern: compile(glob), owners }];
  });
}

/** The last rule that matches decides. */
export function ownersOf(rules: readonly Rule[], path: string): string[] {
  return rules.findLast(({ pattern }) => pattern.test(path))?.owners ?? [];
}

export function compile(glob: string): RegExp {
  const start = glob.replace(/\/$/, "").includes("/") ? "^" : "(^|/)";
  const names = glob.split("/").filter((name) => name !== "");
  const parts = names.map((name, index) => {
    const isLast = index === names.length - 1;
    if (name === "**") return isLast ? ".+" : "(.+/)?";
    return name.replace(/\\?./g, translate) + (isLast ? "" : "/");
  });
  // A name covers all that is below it, but `docs/*` stops at the files of `docs` itself.
  const end = glob.endsWith("/") ? "/" : glob.endsWith("/*") ? "$" : "(/|$)";
  return new RegExp(start + parts.join("") + end, "s");
}

function translate(token: string): string {
  if (token === "*") return "[^/]*";
  if (token === "?") return "[^/]";
  return token.slice(-1).replace(/[\\^$.*+?()[\]{}|]/, "\\$&");
}
