-- An edit of a trigger counts from this time, even if no engine was up to hear of it.
ALTER TABLE definition ADD COLUMN saved_at BIGINT NOT NULL DEFAULT 0;
