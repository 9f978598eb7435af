-- The sends that led to a flow's message, its own first, each as `root:run:visit:node`.
ALTER TABLE message ADD COLUMN origins TEXT;
-- The roots whose requests it answers, one for each of these jobs, in which no other run may have it.
ALTER TABLE message ADD COLUMN reply_to TEXT;
ALTER TABLE message ADD COLUMN reply_jobs TEXT;
CREATE INDEX message_by_reply ON message (address, expires_at) WHERE reply_to IS NOT NULL;

-- The reruns that repeated a request and went on with an old message, so that a new reply may still come.
CREATE TABLE reply_watch (
    address {bytes} NOT NULL,
    run {key} NOT NULL,
    receiver {key} NOT NULL,  -- the job whose node had the message
    job TEXT NOT NULL,
    business_date TEXT NOT NULL,
    used TEXT NOT NULL,
    is_chosen INTEGER NOT NULL,
    suspect TEXT,  -- the message that has flagged it, and flags any other run of the job that takes it
    PRIMARY KEY (address, run, receiver)
);
CREATE INDEX reply_watch_by_run ON reply_watch (run);
