-- 1 if the message with the run's key named its business date. Otherwise a message of another date may be the same work.
ALTER TABLE run ADD COLUMN date_named INTEGER;
ALTER TABLE deleted_run ADD COLUMN date_named INTEGER;
CREATE INDEX run_of_key ON run (tenant, job, message_key, id) WHERE message_key IS NOT NULL;
CREATE INDEX deleted_run_of_key ON deleted_run (tenant, job, message_key, id) WHERE message_key IS NOT NULL;
