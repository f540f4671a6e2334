-- What changes in a bot's session. The rest is in its agent's `spec`.
CREATE TABLE sessions (
    agent_id    TEXT PRIMARY KEY REFERENCES agents (id) ON DELETE CASCADE,
    state       TEXT,
    tokens_used BIGINT NOT NULL DEFAULT 0
);

-- The encrypted files and manifest of a revision that came from a folder.
ALTER TABLE bot_revisions ADD COLUMN sealed_folder TEXT;
