CREATE TABLE setting (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

-- A holder is one server's one tenure. Its row is the fence: once deleted, it never comes back.
CREATE TABLE lease (
    holder TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);

CREATE TABLE part (
    id INTEGER PRIMARY KEY,
    holder TEXT NOT NULL,
    epoch BIGINT NOT NULL
);

CREATE TABLE catalog (
    revision BIGINT NOT NULL
);
INSERT INTO catalog VALUES (0);

CREATE TABLE definition (
    kind TEXT NOT NULL,
    tenant TEXT NOT NULL,
    name TEXT NOT NULL,
    body {bytes},  -- null once deleted, so that other servers hear of it
    revision BIGINT NOT NULL,
    PRIMARY KEY (kind, tenant, name)
);
CREATE INDEX definition_by_revision ON definition (revision);

CREATE TABLE flow (
    tenant TEXT NOT NULL,
    job TEXT NOT NULL,
    version INTEGER NOT NULL,
    xml {bytes} NOT NULL,
    created_at BIGINT NOT NULL,
    created_by TEXT NOT NULL,
    PRIMARY KEY (tenant, job, version)
);

CREATE TABLE run (
    id {key} PRIMARY KEY,
    tenant {key} NOT NULL,
    job {key} NOT NULL,
    version INTEGER NOT NULL,
    status {key} NOT NULL,
    business_date {key} NOT NULL,
    scheduled_at BIGINT,
    created_at BIGINT NOT NULL,
    started_at BIGINT,
    ended_at BIGINT,
    error TEXT,
    parent {key},
    trigger_name TEXT,
    rerun_of {key},
    gate TEXT,
    troubles INTEGER NOT NULL,
    root {key},
    part INTEGER NOT NULL,
    wake_at BIGINT  -- 0 while it has open tasks
){clustered};
-- One index for each mix of a list's filters. A list with no status merges the six statuses.
CREATE INDEX run_by_status ON run (tenant, status, id);
CREATE INDEX run_by_job ON run (tenant, job, status, id);
CREATE INDEX run_by_date ON run (tenant, business_date, status, id);
CREATE INDEX run_by_outcome ON run (tenant, job, status, business_date, id);
CREATE INDEX run_by_wake ON run (part, wake_at) WHERE wake_at IS NOT NULL;

CREATE TABLE journal (
    run {key} NOT NULL,
    sequence INTEGER NOT NULL,
    format INTEGER NOT NULL,
    events {bytes} NOT NULL,
    PRIMARY KEY (run, sequence)
);

CREATE TABLE cause (
    digest {bytes} PRIMARY KEY,
    run {key} NOT NULL
){clustered};

CREATE TABLE outbox (
    id {key} PRIMARY KEY,
    part INTEGER NOT NULL,
    format INTEGER NOT NULL,
    message {bytes} NOT NULL
);

CREATE TABLE log (
    run {key} NOT NULL,
    visit INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    sequence INTEGER NOT NULL,
    node TEXT NOT NULL,
    content {bytes} NOT NULL,
    PRIMARY KEY (run, visit, attempt, sequence)
);
