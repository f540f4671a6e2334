-- What bots have spent or reserved, under each name that a limit applies to. Money is in
-- billionths of a dollar, so that adding a reservation and taking it off again leaves no residue.
CREATE TABLE budgets (
    account         TEXT PRIMARY KEY,
    nano_usd        BIGINT NOT NULL,
    tokens          BIGINT NOT NULL,
    unpriced_tokens BIGINT NOT NULL,
    last_nano_usd   BIGINT NOT NULL DEFAULT 0,
    last_tokens     BIGINT NOT NULL DEFAULT 0,
    updated_at      BIGINT NOT NULL
);

CREATE INDEX budgets_by_age ON budgets (updated_at);
