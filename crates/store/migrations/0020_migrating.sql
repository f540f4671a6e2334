-- One row, in the database of a home whose server has moved to the cluster `installation`.
CREATE TABLE departure (
    installation TEXT PRIMARY KEY,
    began_at     BIGINT NOT NULL
);

-- One row, in the database of the cluster to which the home `installation` has moved.
CREATE TABLE arrival (
    installation TEXT PRIMARY KEY,
    began_at     BIGINT NOT NULL,
    has_rows     BOOLEAN NOT NULL DEFAULT FALSE,
    is_finished  BOOLEAN NOT NULL DEFAULT FALSE
);

-- Set in place of `sealed_folder` if that is in object storage.
ALTER TABLE bot_revisions ADD COLUMN folder_digest TEXT;
