-- Users' logins to MCP servers. `name` is a digest of the server's address.
CREATE TABLE mcp_logins (
    user_id BIGINT NOT NULL REFERENCES users (id),
    name    TEXT NOT NULL,
    sealed  TEXT NOT NULL,
    PRIMARY KEY (user_id, name)
);

-- What only one process may do at a time. A row whose time is up is free.
CREATE TABLE locks (
    name       TEXT PRIMARY KEY,
    holder     TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

-- What bots' code has printed. A row holds a JSON list of the lines between its two numbers.
CREATE TABLE bot_logs (
    bot        TEXT NOT NULL REFERENCES bots (name),
    first_line BIGINT NOT NULL,
    last_line  BIGINT NOT NULL,
    lines      TEXT NOT NULL,
    PRIMARY KEY (bot, first_line)
);
