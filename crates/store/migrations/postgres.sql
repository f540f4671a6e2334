-- What PostgreSQL needs before the first migration, and SQLite has built in.

-- One row. `key_print` tells whether a process has the key that the secrets are sealed with.
CREATE TABLE drover_schema (
    version   BIGINT NOT NULL,
    key_print TEXT NOT NULL
);

-- The operators for JSON in text. Those of PostgreSQL's own types refuse a document with a NUL.
CREATE FUNCTION json_member(text, text) RETURNS text LANGUAGE sql STABLE
    AS $$ SELECT (replace($1, E'\\u0000', E'\\u0001')::json -> $2)::text $$;
CREATE FUNCTION json_member_text(text, text) RETURNS text LANGUAGE sql STABLE
    AS $$ SELECT replace($1, E'\\u0000', E'\\u0001')::json ->> $2 $$;
CREATE OPERATOR -> (LEFTARG = text, RIGHTARG = text, FUNCTION = json_member);
CREATE OPERATOR ->> (LEFTARG = text, RIGHTARG = text, FUNCTION = json_member_text);
