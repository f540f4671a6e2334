-- Writes to the outside world. They outlive their agent, so that deleting one loses none.
CREATE TABLE effects (
    tag        TEXT PRIMARY KEY,
    position   BIGINT NOT NULL,
    run_id     TEXT NOT NULL,
    agent_id   TEXT NOT NULL,
    owner      BIGINT NOT NULL,
    bot        TEXT,
    root       TEXT,
    depth      BIGINT,
    -- Those of one lane are sent one at a time, in order.
    lane       TEXT NOT NULL,
    intent     TEXT NOT NULL,
    state      TEXT NOT NULL,
    -- Whether a try has begun whose result is not known.
    in_doubt   BOOLEAN NOT NULL DEFAULT FALSE,
    tries      BIGINT NOT NULL DEFAULT 0,
    landed     TEXT,
    cause      TEXT,
    created_at BIGINT NOT NULL,
    due_at     BIGINT NOT NULL
);

CREATE INDEX effects_by_position ON effects (position);
CREATE INDEX effects_by_run ON effects (run_id);
CREATE INDEX effects_by_lane ON effects (lane, position);
CREATE INDEX effects_by_state ON effects (state, lane, position);

-- The comments, messages and commits that bots have made.
CREATE TABLE marks (
    mark       TEXT PRIMARY KEY,
    run_id     TEXT NOT NULL,
    bot        TEXT NOT NULL,
    root       TEXT NOT NULL,
    depth      BIGINT NOT NULL,
    created_at BIGINT NOT NULL
);

-- Each run of a bot, from before its first attempt. Its end is owed a report until it is reported.
CREATE TABLE bot_runs (
    run_id        TEXT PRIMARY KEY,
    agent_id      TEXT NOT NULL,
    owner         BIGINT NOT NULL,
    bot           TEXT NOT NULL,
    options       TEXT NOT NULL,
    was_delivered BOOLEAN NOT NULL,
    -- NULL for an end that says nothing of the bot's health.
    failed        BOOLEAN,
    is_reported   BOOLEAN NOT NULL DEFAULT FALSE,
    owner_told    BOOLEAN NOT NULL DEFAULT FALSE,
    created_at    BIGINT NOT NULL
);

CREATE INDEX bot_runs_by_bot ON bot_runs (bot, created_at);
CREATE INDEX unreported_bot_runs ON bot_runs (created_at) WHERE NOT is_reported;
