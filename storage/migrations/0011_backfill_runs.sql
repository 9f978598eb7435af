-- 1 for a run that a backfill started under an overlap policy, which must cost no live run its turn.
ALTER TABLE run ADD COLUMN backfill INTEGER NOT NULL DEFAULT 0;
