-- The latest time that a partition's owner noted, and a span that no owner saw pass.
ALTER TABLE trigger_cursor ADD COLUMN seen BIGINT NOT NULL DEFAULT 0;
ALTER TABLE trigger_cursor ADD COLUMN gap_from BIGINT NOT NULL DEFAULT 0;
ALTER TABLE trigger_cursor ADD COLUMN gap_to BIGINT NOT NULL DEFAULT 0;

-- Runs that a wrong clock started before their business date. They do not count for that date.
CREATE TABLE early_run (
    run {key} PRIMARY KEY,
    business_date {key} NOT NULL
);
