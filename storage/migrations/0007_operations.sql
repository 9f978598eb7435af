CREATE TABLE alert (
    tenant {key} NOT NULL,
    id {key} NOT NULL,
    digest {bytes} NOT NULL UNIQUE,  -- of the tenant, job and key
    job TEXT NOT NULL,
    raised_at BIGINT NOT NULL,
    kind TEXT NOT NULL,
    body {bytes} NOT NULL,
    PRIMARY KEY (tenant, id)
);

-- An alert that a channel has yet to take.
CREATE TABLE delivery (
    tenant {key} NOT NULL,
    channel {key} NOT NULL,
    alert {key} NOT NULL,
    part INTEGER NOT NULL,
    error TEXT,
    PRIMARY KEY (tenant, channel, alert)
);

CREATE TABLE deadline (
    tenant TEXT NOT NULL,
    job TEXT NOT NULL,
    part INTEGER NOT NULL,
    time_of_day TEXT NOT NULL,
    checked_until BIGINT NOT NULL,
    PRIMARY KEY (tenant, job)
);

CREATE INDEX run_by_root ON run (root) WHERE root IS NOT NULL;
CREATE INDEX run_by_original ON run (rerun_of, id) WHERE rerun_of IS NOT NULL;
