-- What a bot's code keeps: its key-value entries and its files. `shelf` tells them apart.
CREATE TABLE bot_values (
    bot      TEXT NOT NULL,
    shelf    TEXT NOT NULL,
    key      TEXT NOT NULL,
    -- Set if it goes when this agent does.
    agent_id TEXT REFERENCES agents (id) ON DELETE CASCADE,
    version  TEXT NOT NULL,
    size     BIGINT NOT NULL,
    value    BYTEA NOT NULL,
    PRIMARY KEY (bot, shelf, key)
);

CREATE INDEX bot_values_by_size ON bot_values (bot, size);
CREATE INDEX bot_values_by_agent ON bot_values (agent_id) WHERE agent_id IS NOT NULL;

CREATE TABLE bot_artifacts (
    id         TEXT PRIMARY KEY,
    bot        TEXT NOT NULL,
    kind       TEXT NOT NULL,
    -- One with the same bot and slot takes its place.
    slot       TEXT NOT NULL,
    agent_id   TEXT,
    created_at BIGINT NOT NULL,
    artifact   TEXT NOT NULL,
    content    BYTEA
);

CREATE UNIQUE INDEX bot_artifacts_by_slot ON bot_artifacts (bot, slot);
CREATE INDEX bot_artifacts_by_age ON bot_artifacts (bot, created_at, id);

CREATE TABLE reminders (
    id       TEXT PRIMARY KEY,
    bot      TEXT NOT NULL,
    -- One with the same bot and slot takes its place.
    slot     TEXT NOT NULL,
    agent_id TEXT REFERENCES agents (id) ON DELETE CASCADE,
    -- NULL for one that was made in a captured session, and never fires by itself.
    due_at   BIGINT,
    reminder TEXT NOT NULL
);

CREATE UNIQUE INDEX reminders_by_slot ON reminders (bot, slot);
CREATE INDEX reminders_by_time ON reminders (due_at);
CREATE INDEX reminders_by_agent ON reminders (agent_id);

-- The runs whose events a bot's hooks have yet to hear to the end.
CREATE TABLE hearings (
    run_id     TEXT PRIMARY KEY,
    agent_id   TEXT NOT NULL REFERENCES agents (id) ON DELETE CASCADE,
    -- The index of the session's first event that they have not heard.
    next_index BIGINT NOT NULL DEFAULT 0
);

CREATE INDEX hearings_by_agent ON hearings (agent_id);

-- Set while a bot's code is being asked about the delivery. One lane's are asked in order.
ALTER TABLE dispatches ADD COLUMN lane TEXT;
CREATE INDEX asked_dispatches ON dispatches (received_at, delivery_id) WHERE lane IS NOT NULL;
