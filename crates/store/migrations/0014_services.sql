-- Each agent's last push to a branch.
CREATE TABLE pushes (
    agent_id  TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    repo_url  TEXT NOT NULL,
    branch    TEXT NOT NULL,
    head      TEXT NOT NULL,
    seq       BIGINT NOT NULL,
    pushed_at BIGINT NOT NULL,
    PRIMARY KEY (agent_id, repo_url, branch)
);

CREATE INDEX pushes_by_branch ON pushes (branch, pushed_at);

-- The last `autofix on` or `off` on a pull request.
CREATE TABLE autofix_switches (
    topic       TEXT PRIMARY KEY,
    is_on       BOOLEAN NOT NULL,
    comment     BIGINT NOT NULL,
    head        TEXT NOT NULL,
    user_id     BIGINT,
    switched_at BIGINT NOT NULL
);

-- They outlive their agent, so that deleting it does not give a pull request more of them.
CREATE TABLE autofixes (
    topic    TEXT NOT NULL,
    position BIGINT NOT NULL,
    terms    TEXT NOT NULL,
    PRIMARY KEY (topic, position)
);

-- Deliveries of one topic with the same `fold` are repeats. The one that waits stands for `folded`
-- earlier ones, and is held back until `due_at`.
ALTER TABLE dispatches ADD COLUMN fold TEXT;
ALTER TABLE dispatches ADD COLUMN folded BIGINT NOT NULL DEFAULT 0;
ALTER TABLE dispatches ADD COLUMN due_at BIGINT NOT NULL DEFAULT 0;

CREATE INDEX dispatches_by_fold ON dispatches (bot, topic, fold, due_at)
    WHERE fold IS NOT NULL AND fate IN ('waiting', 'started');
