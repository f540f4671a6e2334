import { defineEval, equals } from "@drover/sdk/evals";
import { ownersOf, parse } from "../bot/lib/codeowners.js";

const RULES = parse(String.raw`
*                @all
*.js             @scripts   # A comment: @nobody
/build/logs/     @builders
docs/*           @writers
apps/            @apps
**/cache         @acme/platform @second
/src/**/gen.?s   @generators
/apps/vendor
/my\ notes       @notes
!*.md            @negated
/lib/            not-an-owner
`);

const OWNERS: Record<string, string[]> = {
  "README.md": ["@all"],
  "web/main.js": ["@scripts"],
  "web/mainxjs": ["@all"],
  "build/logs/a/b.txt": ["@builders"],
  "web/build/logs/b.txt": ["@all"],
  "docs/start.md": ["@writers"],
  "docs/deep/start.md": ["@all"],
  "web/apps/a.txt": ["@apps"],
  "webapps/a.txt": ["@all"],
  apps: ["@all"],
  "a/b/cache/c.txt": ["@acme/platform", "@second"],
  "src/gen.ts": ["@generators"],
  "src/a/b/gen.rs": ["@generators"],
  "apps/vendor/a.js": [],
  "my notes/a.txt": ["@notes"],
  "lib/a.txt": ["@all"],
};

export default defineEval({
  description: "Patterns mean what they mean to GitHub. This case calls no model.",
  test(t) {
    for (const [path, owners] of Object.entries(OWNERS)) {
      t.check({ path, owners: ownersOf(RULES, path) }, equals({ path, owners }));
    }
  },
});
