-- 1 if the message with the run's key named its business date. Otherwise a message of another date may be the same work.
ALTER TABLE run ADD COLUMN date_named INTEGER;
ALTER TABLE deleted_run ADD COLUMN date_named INTEGER;
-- The message's name, which with its key tells one work from another, and a digest of its variables.
ALTER TABLE run ADD COLUMN message_work TEXT;
ALTER TABLE deleted_run ADD COLUMN message_work TEXT;
ALTER TABLE run ADD COLUMN message_digest TEXT;
ALTER TABLE deleted_run ADD COLUMN message_digest TEXT;
CREATE INDEX run_of_key ON run (tenant, job, message_key, id) WHERE message_key IS NOT NULL;
CREATE INDEX deleted_run_of_key ON deleted_run (tenant, job, message_key, id) WHERE message_key IS NOT NULL;
