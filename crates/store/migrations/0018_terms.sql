-- Numbers that only rise: `term`, of whoever holds the duties, and `bots`, of the last change to a
-- bot. Raising one locks its row, so the order of the numbers is that of the commits.
CREATE TABLE counters (
    name   TEXT PRIMARY KEY,
    number BIGINT NOT NULL
);

-- The last change to each bot, by which a process brings its index up to date.
CREATE TABLE bot_changes (
    bot    TEXT PRIMARY KEY,
    number BIGINT NOT NULL
);

CREATE INDEX bot_changes_in_order ON bot_changes (number);

-- The part of an account in `budgets` that a model call has reserved and not settled. It is worth
-- waiting for until it lapses, or its run has another attempt.
CREATE TABLE earmarks (
    id              TEXT NOT NULL,
    account         TEXT NOT NULL,
    run_id          TEXT NOT NULL,
    attempt         BIGINT NOT NULL,
    nano_usd        BIGINT NOT NULL,
    tokens          BIGINT NOT NULL,
    unpriced_tokens BIGINT NOT NULL,
    lapses_at       BIGINT NOT NULL,
    PRIMARY KEY (id, account)
);

CREATE INDEX earmarks_by_account ON earmarks (account, lapses_at);
