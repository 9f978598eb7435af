-- What a flow's message has yet to do. A row with a job holds up that job's date. One with none holds up the conditions
-- on its address.
CREATE TABLE promise (
    holder {key} NOT NULL,  -- the visit that sent it, then the cause of the run that it starts, then that run
    job {key} NOT NULL,
    tenant {key} NOT NULL,
    business_date {key} NOT NULL,
    address {bytes},
    PRIMARY KEY (holder, job)
);
CREATE INDEX promise_by_job ON promise (tenant, job, business_date);
CREATE INDEX promise_by_address ON promise (address) WHERE address IS NOT NULL;

CREATE INDEX message_by_sender ON message (sender) WHERE sender_date IS NOT NULL;
CREATE INDEX redo_unfinished ON redo (tenant) WHERE unfinished = 1;

-- A message that started no run of a trigger, which was switched off or refused it. It holds up the job's date.
CREATE TABLE missed_message (
    message {key} NOT NULL,
    job {key} NOT NULL,
    trigger_name {key} NOT NULL,
    tenant {key} NOT NULL,
    business_date {key} NOT NULL,
    message_key TEXT,
    PRIMARY KEY (message, job, trigger_name)
);
CREATE INDEX missed_message_by_date ON missed_message (business_date, tenant, job);
CREATE INDEX missed_message_by_trigger ON missed_message (trigger_name, tenant, job, message);
CREATE INDEX message_match_by_start ON message_match (run) WHERE kind = 'trigger';
