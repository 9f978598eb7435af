-- The message that gave a run its variables, for each of its message conditions.
CREATE TABLE message_watch (
    run {key} NOT NULL,
    element {key} NOT NULL,  -- the condition
    address {bytes} NOT NULL,
    business_date {key} NOT NULL,  -- the run's
    job TEXT NOT NULL,
    takes_undated INTEGER NOT NULL,
    used TEXT NOT NULL,
    seen TEXT NOT NULL,
    PRIMARY KEY (run, element)
);
CREATE INDEX message_watch_by_address ON message_watch (address, business_date);
