-- Artifacts that anyone who has the token can fetch.
CREATE TABLE public_artifacts (
    token    TEXT PRIMARY KEY,
    agent_id TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    path     TEXT NOT NULL,
    UNIQUE (agent_id, path)
);
