-- 1 while one of the run's nodes is held or waits for an approval.
ALTER TABLE run ADD COLUMN needs_person INTEGER NOT NULL DEFAULT 0;
