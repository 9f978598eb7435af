-- A pending run, as its job's home partition knows it.
CREATE TABLE applicant (
    run {key} PRIMARY KEY,
    part INTEGER NOT NULL,
    body {bytes} NOT NULL
);

-- The successes of `once` jobs. They outlive their runs.
CREATE TABLE once (
    tenant {key} NOT NULL,
    job {key} NOT NULL,
    business_date {key} NOT NULL,
    run {key} NOT NULL,
    succeeded_at BIGINT NOT NULL,
    PRIMARY KEY (tenant, job, business_date)
){clustered};
CREATE INDEX once_by_age ON once (succeeded_at);
