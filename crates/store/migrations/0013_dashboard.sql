
-- Whether a revision was read from a folder, and the commit that was checked out there.
ALTER TABLE bot_revisions ADD COLUMN from_folder BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE bot_revisions ADD COLUMN folder_commit TEXT;

-- The words by which a server's agent is searched, and the facets by which it is filtered. A row's
-- id is its agent's `created_at`, so that any mix of them is read newest first, a page at a time.
-- SQLite only
-- Each prefix has an index, or a search would first gather every agent that it matches.
CREATE VIRTUAL TABLE agent_index USING fts5(
    words, facets, detail = column, columnsize = 0, prefix = '2 3 4 5 6 7 8'
);
-- PostgreSQL only
CREATE TABLE agent_index (
    rowid  BIGINT PRIMARY KEY,
    tokens TEXT[] NOT NULL DEFAULT '{}'
);

CREATE INDEX agent_index_by_token ON agent_index USING gin (tokens);
-- Both

ALTER TABLE runs ADD COLUMN agent_bot TEXT;
UPDATE runs SET agent_bot = (SELECT bot FROM agents WHERE id = agent_id);
CREATE INDEX runs_by_bot ON runs (agent_bot, created_at, id) WHERE agent_bot IS NOT NULL;

-- Its delivery's.
ALTER TABLE dispatches ADD COLUMN service TEXT;
UPDATE dispatches SET service = (SELECT service FROM deliveries WHERE id = delivery_id);

-- Only lists state this condition, which keeps all other queries on their narrower indexes.
CREATE INDEX dispatches_by_fate ON dispatches (fate, received_at, delivery_id) WHERE received_at > 0;
CREATE INDEX dispatches_by_bot_and_fate ON dispatches (bot, fate, received_at, delivery_id)
    WHERE received_at > 0;
CREATE INDEX dispatches_by_bot_and_service ON dispatches (bot, service, received_at, delivery_id)
    WHERE received_at > 0;
CREATE INDEX dispatches_by_service_and_fate ON dispatches (service, fate, received_at, delivery_id)
    WHERE received_at > 0;
CREATE INDEX dispatches_by_all_three ON dispatches (bot, service, fate, received_at, delivery_id)
    WHERE received_at > 0;
CREATE INDEX effects_by_age ON effects (state, created_at, tag) WHERE created_at > 0;
CREATE INDEX effects_by_owner ON effects (owner, state, created_at, tag) WHERE created_at > 0;

CREATE INDEX deliveries_by_service ON deliveries (service, received_at, id);
CREATE INDEX unwanted_deliveries ON deliveries (state, received_at, id)
    WHERE state IN ('ignored', 'failed');
CREATE INDEX unwanted_deliveries_by_service ON deliveries (state, service, received_at, id)
    WHERE state IN ('ignored', 'failed');

-- What the runs that have ended used, by the day on which they began. It outlasts their agents.
CREATE TABLE daily_usage (
    day                BIGINT NOT NULL,
    owner              BIGINT NOT NULL,
    -- '' for the agents that are no bot's.
    bot                TEXT NOT NULL,
    source             TEXT NOT NULL,
    model              TEXT NOT NULL,
    runs               BIGINT NOT NULL,
    finished_runs      BIGINT NOT NULL,
    failed_runs        BIGINT NOT NULL,
    input_tokens       BIGINT NOT NULL,
    cache_read_tokens  BIGINT NOT NULL,
    cache_write_tokens BIGINT NOT NULL,
    output_tokens      BIGINT NOT NULL,
    reasoning_tokens   BIGINT NOT NULL,
    cost_usd           DOUBLE PRECISION NOT NULL,
    unpriced_calls     BIGINT NOT NULL,
    PRIMARY KEY (day, owner, bot, source, model)
);

INSERT INTO daily_usage
SELECT created_at / 86400000000 * 86400000000, owner, COALESCE(bot, ''), source, model,
       COUNT(*), COUNT(*) FILTER (WHERE NOT failed), COUNT(*) FILTER (WHERE failed),
       SUM(input_tokens), SUM(cache_read_tokens), SUM(cache_write_tokens), SUM(output_tokens),
       SUM(reasoning_tokens), SUM(cost_usd), SUM(unpriced_calls)
FROM (SELECT * FROM past_usage UNION ALL SELECT * FROM run_usage
      WHERE (agent_id, created_at) NOT IN (SELECT agent_id, created_at FROM runs WHERE ended_at IS NULL))
    AS used
GROUP BY 1, 2, 3, 4, 5;

DROP TABLE past_usage;
DROP VIEW run_usage;
DROP INDEX runs_by_age;

-- One run, in the columns of `daily_usage`.
CREATE VIEW run_usage AS
SELECT runs.agent_id, runs.ended_at, runs.id AS run_id,
       runs.created_at / 86400000000 * 86400000000 AS day, agents.owner,
       COALESCE(agents.bot, '') AS bot,
       COALESCE(runs.options ->> 'source', 'cli') AS source,
       COALESCE(runs.options ->> 'model', agents.model) AS model,
       1 AS runs,
       CASE WHEN status = 'finished' THEN 1 ELSE 0 END AS finished_runs,
       CASE WHEN status = 'error' AND outcome ->> 'code' <> 'superseded' THEN 1 ELSE 0 END
           AS failed_runs,
       input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, reasoning_tokens,
       cost_usd, unpriced_calls
FROM runs CROSS JOIN agents WHERE agents.id = runs.agent_id AND agents.owner IS NOT NULL;
-- A browser that is signed in. `key_id` is set if a key was used, and it ends with that key.
CREATE TABLE sign_ins (
    hash       TEXT PRIMARY KEY,
    user_id    BIGINT NOT NULL REFERENCES users (id),
    key_id     TEXT,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE INDEX sign_ins_by_expiry ON sign_ins (expires_at);
