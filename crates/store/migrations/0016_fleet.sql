-- One row, made when a cluster first needs a name for its task queues.
CREATE TABLE installation (
    only_row BIGINT PRIMARY KEY,
    id       TEXT NOT NULL
);

-- Every worker that has joined. Temporal, and not this table, knows which are alive.
CREATE TABLE workers (
    id         TEXT PRIMARY KEY,
    pool       TEXT NOT NULL,
    url        TEXT NOT NULL,
    leaving_at BIGINT
);

-- Who made the agent's latest attempt.
ALTER TABLE agents ADD COLUMN worker TEXT;
