-- The status events of one commit, kept until NATS has them. Whoever owns `part` answers for them all.
CREATE TABLE status_event (
    id {key} PRIMARY KEY,
    part INTEGER NOT NULL,
    messages {bytes} NOT NULL  -- lines, by turns a subject and a body
);
