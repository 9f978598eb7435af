ALTER TABLE flow ADD COLUMN git_commit text;
ALTER TABLE flow ADD COLUMN reason text;
