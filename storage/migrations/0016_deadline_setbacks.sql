-- How often the clock has been set back past the time up to which a deadline was checked.
ALTER TABLE deadline ADD COLUMN setbacks INTEGER NOT NULL DEFAULT 0;
