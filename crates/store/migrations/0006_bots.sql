-- A deleted bot keeps its row and its revisions, because runs refer to them.
CREATE TABLE bots (
    name       TEXT PRIMARY KEY,
    owner      BIGINT NOT NULL REFERENCES users (id),
    runs_as    BIGINT NOT NULL REFERENCES users (id),
    scope      TEXT NOT NULL,
    enabled    BOOLEAN NOT NULL,
    revision   BIGINT NOT NULL,
    folder     TEXT,
    key_hash   TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    deleted_at BIGINT
);

-- `sealed` is the encrypted spec: an MCP server's entry may hold a key.
CREATE TABLE bot_revisions (
    bot        TEXT NOT NULL REFERENCES bots (name),
    number     BIGINT NOT NULL,
    sealed     TEXT NOT NULL,
    author     BIGINT REFERENCES users (id),
    runs_as    BIGINT NOT NULL REFERENCES users (id),
    note       TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (bot, number)
);

-- `path` starts at the bot's own folder.
CREATE TABLE bot_files (
    bot      TEXT NOT NULL,
    revision BIGINT NOT NULL,
    path     TEXT NOT NULL,
    content  TEXT NOT NULL,
    PRIMARY KEY (bot, revision, path),
    FOREIGN KEY (bot, revision) REFERENCES bot_revisions (bot, number)
);

CREATE INDEX agents_by_bot ON agents (bot, updated_at) WHERE bot IS NOT NULL;
CREATE INDEX runs_by_age ON runs (created_at);

-- What each run has used. When its agent is deleted, its row moves to `past_usage`.
CREATE VIEW run_usage AS
SELECT runs.agent_id, runs.created_at, agents.owner, agents.bot,
       COALESCE(runs.options ->> 'source', 'cli') AS source,
       COALESCE(runs.options ->> 'model', agents.model) AS model,
       status = 'error' AND outcome ->> 'code' <> 'superseded' AS failed,
       input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, reasoning_tokens,
       cost_usd, unpriced_calls
FROM runs JOIN agents ON agents.id = runs.agent_id WHERE agents.owner IS NOT NULL;

CREATE TABLE past_usage AS SELECT * FROM run_usage LIMIT 0;
CREATE INDEX past_usage_by_age ON past_usage (created_at);

-- The accounts at other services that users have proved to be theirs. `sealed` is a token.
CREATE TABLE accounts (
    user_id    BIGINT NOT NULL REFERENCES users (id),
    service    TEXT NOT NULL,
    account_id TEXT NOT NULL,
    name       TEXT NOT NULL,
    sealed     TEXT,
    linked_at  BIGINT NOT NULL,
    PRIMARY KEY (user_id, service),
    UNIQUE (service, account_id)
);

-- The accounts to which a one-time code has been sent.
CREATE TABLE account_claims (
    user_id    BIGINT NOT NULL REFERENCES users (id),
    service    TEXT NOT NULL,
    account_id TEXT NOT NULL,
    code_hash  TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (user_id, service)
);
