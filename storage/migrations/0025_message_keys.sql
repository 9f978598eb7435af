-- The key of the message that started the run, or the run that it repeats. Each key is its own work.
ALTER TABLE run ADD COLUMN message_key {key};
ALTER TABLE deleted_run ADD COLUMN message_key {key};
CREATE INDEX run_by_key ON run (tenant, job, business_date, message_key) WHERE message_key IS NOT NULL;
