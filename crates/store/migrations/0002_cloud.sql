-- A server's agent has an owner. The others belong to whoever runs `drover run` with this home.
ALTER TABLE agents ADD COLUMN owner BIGINT;
ALTER TABLE agents ADD COLUMN bot TEXT;
ALTER TABLE agents ADD COLUMN spec TEXT;
ALTER TABLE agents ADD COLUMN sealed TEXT;
-- Encrypted: every secret value that its workspace has been given.
ALTER TABLE agents ADD COLUMN known_secrets TEXT;
ALTER TABLE agents ADD COLUMN branches TEXT NOT NULL DEFAULT '[]';
ALTER TABLE agents ADD COLUMN archived_at BIGINT;

CREATE INDEX cloud_agents_by_age ON agents (created_at, id) WHERE owner IS NOT NULL;
CREATE INDEX cloud_agents_by_owner ON agents (owner, created_at, id) WHERE owner IS NOT NULL;

ALTER TABLE runs ADD COLUMN sealed TEXT;
ALTER TABLE runs ADD COLUMN first_seq BIGINT NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN outcome TEXT;
ALTER TABLE runs ADD COLUMN updated_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN cancelled_at BIGINT;

UPDATE runs SET
    updated_at = COALESCE(ended_at, created_at),
    first_seq = COALESCE(
        (SELECT MIN(seq) FROM events WHERE agent_id = runs.agent_id AND run_id = runs.id), 0),
    outcome = (SELECT body -> 'outcome' FROM events
               WHERE agent_id = runs.agent_id AND run_id = runs.id
                 AND body ->> 'type' = 'run_ended');

CREATE TABLE pull_requests (
    url      TEXT NOT NULL,
    agent_id TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    PRIMARY KEY (url, agent_id)
);

CREATE INDEX pull_requests_by_agent ON pull_requests (agent_id);

-- Messages that were accepted and that the loop has yet to read. Each goes with the event that
-- takes its place.
CREATE TABLE steers (
    agent_id TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    position BIGINT NOT NULL,
    content  TEXT NOT NULL,
    PRIMARY KEY (agent_id, position)
);

-- The questions for which a run waits.
CREATE TABLE approvals (
    id         TEXT PRIMARY KEY,
    agent_id   TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    run_id     TEXT NOT NULL,
    question   TEXT NOT NULL,
    decision   TEXT,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE INDEX approvals_by_run ON approvals (run_id);
CREATE INDEX approvals_by_agent ON approvals (agent_id);
CREATE INDEX open_approvals ON approvals (expires_at) WHERE decision IS NULL;

-- The name of a bot, or '' for all work.
CREATE TABLE pauses (
    bot TEXT PRIMARY KEY
);
