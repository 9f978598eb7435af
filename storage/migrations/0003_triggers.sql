-- Written when a trigger's definition or status changes, and not when it fires.
CREATE TABLE trigger_state (
    tenant {key} NOT NULL,
    job {key} NOT NULL,
    name {key} NOT NULL,
    part INTEGER NOT NULL,
    status {key} NOT NULL,
    record {bytes} NOT NULL,
    PRIMARY KEY (tenant, job, name)
);
CREATE INDEX trigger_state_by_part ON trigger_state (part);

-- Every active trigger of the partition has had its fires up to this second.
CREATE TABLE trigger_cursor (
    part INTEGER PRIMARY KEY,
    instant BIGINT NOT NULL
);

CREATE TABLE trigger_miss (
    tenant {key} NOT NULL,
    job {key} NOT NULL,
    first_at BIGINT NOT NULL,
    name {key} NOT NULL,
    last_at BIGINT NOT NULL,
    fires INTEGER NOT NULL,
    caught_up INTEGER NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (tenant, job, first_at, name)
);

CREATE TABLE backfill (
    id {key} PRIMARY KEY,
    tenant {key} NOT NULL,
    job {key} NOT NULL,
    part INTEGER NOT NULL,
    status {key} NOT NULL,
    error TEXT,
    body {bytes} NOT NULL,
    fires {bytes} NOT NULL
);
CREATE INDEX backfill_by_job ON backfill (tenant, job, id);
CREATE INDEX backfill_running ON backfill (part) WHERE status = 'running';
