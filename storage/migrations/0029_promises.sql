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
