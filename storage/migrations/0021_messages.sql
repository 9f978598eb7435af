-- An address is the digest of a tenant, a message's name and a key. Within one, ids grow in the order of arrival.
CREATE TABLE message (
    id {key} PRIMARY KEY,
    tenant {key} NOT NULL,
    name {key} NOT NULL,
    correlation_key {key} NOT NULL,
    address {bytes} NOT NULL,
    business_date {key} NOT NULL,  -- empty for a message to any date
    sender TEXT NOT NULL,
    sender_id TEXT NOT NULL,
    digest {bytes} NOT NULL,  -- of the address and the sender's id
    jobs TEXT,  -- the only ones that it may reach, each between spaces
    part INTEGER NOT NULL,
    received_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    size INTEGER NOT NULL,
    state {key} NOT NULL,
    sender_date TEXT  -- the business date of the run that sent it
);
CREATE INDEX message_by_digest ON message (digest);
CREATE INDEX message_by_address ON message (address, business_date, id);
CREATE INDEX message_by_tenant ON message (tenant, id);
CREATE INDEX message_by_name ON message (tenant, name, id);
CREATE INDEX message_by_key ON message (tenant, correlation_key, id);
CREATE INDEX message_by_state ON message (tenant, state, id) WHERE state <> 'matched';
CREATE INDEX message_by_expiry ON message (expires_at) WHERE state = 'kept';

CREATE TABLE message_variables (
    message {key} PRIMARY KEY,
    variables {bytes} NOT NULL
);

-- What a message did: it started a run, reached a node or met a condition.
CREATE TABLE message_match (
    message {key} NOT NULL,
    receiver {key} NOT NULL,
    kind TEXT NOT NULL,
    address {bytes} NOT NULL,
    job {key} NOT NULL,
    business_date {key} NOT NULL,  -- the message's
    element TEXT NOT NULL,  -- the trigger, node or condition
    run {key},
    root {key},
    place TEXT,
    part INTEGER NOT NULL,
    pending {bytes},  -- what is needed to deliver it, until the receiver has answered
    PRIMARY KEY (message, receiver)
);
CREATE INDEX message_match_by_job ON message_match (address, job, business_date, message) WHERE kind <> 'condition';
CREATE INDEX message_match_by_tree ON message_match (coalesce(root, run)) WHERE kind = 'node';
CREATE INDEX message_match_pending ON message_match (part) WHERE pending IS NOT NULL;

-- The nodes that wait for a message.
CREATE TABLE subscription (
    address {bytes} NOT NULL,
    job {key} NOT NULL,
    business_date {key} NOT NULL,
    run {key} NOT NULL,
    number INTEGER NOT NULL,
    tenant {key} NOT NULL,
    name {key} NOT NULL,
    correlation_key TEXT NOT NULL,
    node TEXT NOT NULL,
    place TEXT NOT NULL,
    repeats INTEGER NOT NULL,
    root TEXT,
    rerun_of TEXT,
    since BIGINT NOT NULL,
    PRIMARY KEY (address, job, business_date, run, number)
){clustered};
CREATE INDEX subscription_by_name ON subscription (tenant, name, run, number);
