-- What a cluster keeps in object storage. On one machine these tables stay empty.

CREATE TABLE snapshots (
    agent_id  TEXT PRIMARY KEY REFERENCES agents (id) ON DELETE CASCADE,
    -- The worker's copy that was opened last. Only it may be stored.
    copy_id   TEXT,
    -- The files hold the work of the calls up to this event.
    seq       BIGINT NOT NULL,
    -- Empty until the first snapshot.
    contents  TEXT NOT NULL,
    build_log TEXT
);

-- An object is listed before it is written, so that a crash leaves none that nobody knows of.
CREATE TABLE blobs (
    id        TEXT PRIMARY KEY,
    -- Set once it is whole, if other snapshots may use it too.
    name      TEXT,
    -- When it is deleted, unless a snapshot uses it. Zero once that has begun.
    review_at BIGINT
);

CREATE INDEX blobs_by_name ON blobs (name) WHERE name IS NOT NULL;
CREATE INDEX blobs_by_review ON blobs (review_at) WHERE review_at IS NOT NULL;

CREATE TABLE blob_uses (
    agent_id TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    blob_id  TEXT NOT NULL,
    PRIMARY KEY (agent_id, blob_id)
);

CREATE INDEX blob_uses_by_blob ON blob_uses (blob_id);
