-- `version` is the number of the change that made it so.
CREATE TABLE notes (
    bot        TEXT NOT NULL,
    name       TEXT NOT NULL,
    content    TEXT NOT NULL,
    version    BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    PRIMARY KEY (bot, name)
);

-- Each is a user's, or else a tool call's. It outlasts the run's agent.
CREATE TABLE note_changes (
    bot         TEXT NOT NULL,
    number      BIGINT NOT NULL,
    note        TEXT NOT NULL,
    old_content TEXT,
    new_content TEXT,
    undoes      BIGINT,
    user_id     BIGINT REFERENCES users (id),
    agent_id    TEXT,
    run_id      TEXT,
    call_serial BIGINT,
    created_at  BIGINT NOT NULL,
    PRIMARY KEY (bot, number),
    UNIQUE (run_id, call_serial)
);
