-- The sends that led to a flow's message, its own first, each as `root:run:visit:node:work`.
ALTER TABLE message ADD COLUMN origins TEXT;
-- The roots whose requests it answers, one for each of these jobs, in which no other run may have it.
ALTER TABLE message ADD COLUMN reply_to TEXT;
ALTER TABLE message ADD COLUMN reply_jobs TEXT;
CREATE INDEX message_by_reply ON message (address, expires_at) WHERE reply_to IS NOT NULL;
-- The messages that led to it, the nearest first, each as `id:address`.
ALTER TABLE message ADD COLUMN causes TEXT;
-- Those of its own send, by which a later run's send of the same work is found.
ALTER TABLE message ADD COLUMN sender_work {key};
ALTER TABLE message ADD COLUMN sender_root {key};
CREATE INDEX message_by_work ON message (sender_work, sender_root) WHERE sender_work IS NOT NULL;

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
