-- Whatever arrived. `service` is a connector's name, or `cron`, `webhook` or `manual`.
CREATE TABLE deliveries (
    id          TEXT PRIMARY KEY,
    service     TEXT NOT NULL,
    source_id   TEXT NOT NULL,
    event       TEXT NOT NULL,
    -- Set if it is for this bot alone.
    bot         TEXT,
    size        BIGINT NOT NULL,
    received_at BIGINT NOT NULL,
    state       TEXT NOT NULL,
    summary     TEXT NOT NULL DEFAULT '',
    reason      TEXT NOT NULL DEFAULT ''
);

CREATE UNIQUE INDEX deliveries_by_source ON deliveries (service, source_id);
CREATE INDEX deliveries_by_age ON deliveries (received_at, id);
CREATE INDEX unsorted_deliveries ON deliveries (received_at, id) WHERE state = 'new';
CREATE INDEX unrouted_deliveries ON deliveries (id) WHERE state = 'routing';

-- Apart, so that a change of state does not write the payload again. `body` is compressed with zstd,
-- from the delivery's `size`.
CREATE TABLE payloads (
    delivery_id TEXT PRIMARY KEY REFERENCES deliveries (id) ON DELETE CASCADE,
    body        BYTEA NOT NULL
);

-- What became of a delivery for one bot. The columns from `key` on are set if the bot accepted it.
CREATE TABLE dispatches (
    delivery_id TEXT NOT NULL REFERENCES deliveries (id) ON DELETE CASCADE,
    bot         TEXT NOT NULL,
    received_at BIGINT NOT NULL,
    fate        TEXT NOT NULL,
    reason      TEXT NOT NULL,
    key         TEXT,
    topic       TEXT,
    position    BIGINT,
    head        TEXT,
    was_asked   BOOLEAN NOT NULL DEFAULT FALSE,
    may_steer   BOOLEAN NOT NULL DEFAULT FALSE,
    -- What the run is made from. It is kept only while the delivery waits.
    brief       TEXT,
    agent_id    TEXT,
    run_id      TEXT,
    PRIMARY KEY (delivery_id, bot)
);

CREATE INDEX dispatches_by_bot ON dispatches (bot, received_at, delivery_id);
CREATE UNIQUE INDEX dispatches_by_key ON dispatches (bot, key) WHERE key IS NOT NULL;
CREATE UNIQUE INDEX dispatches_by_topic ON dispatches (bot, topic, position) WHERE topic IS NOT NULL;
CREATE INDEX waiting_dispatches ON dispatches (bot, topic, position) WHERE fate = 'waiting';
CREATE INDEX dispatches_by_run ON dispatches (run_id) WHERE run_id IS NOT NULL;

-- The agent that attends to a topic for a bot, and how far it has read there.
CREATE TABLE topics (
    bot      TEXT NOT NULL,
    topic    TEXT NOT NULL,
    agent_id TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    seen     TEXT,
    PRIMARY KEY (bot, topic)
);

CREATE INDEX topics_by_agent ON topics (agent_id);

-- How far a connector has read, or a schedule has ticked.
CREATE TABLE bookmarks (
    service TEXT NOT NULL,
    name    TEXT NOT NULL,
    value   TEXT NOT NULL,
    PRIMARY KEY (service, name)
);

ALTER TABLE runs ADD COLUMN superseded BOOLEAN NOT NULL DEFAULT FALSE;

-- Set if a delivery has brought the message.
ALTER TABLE steers ADD COLUMN delivery_id TEXT;
