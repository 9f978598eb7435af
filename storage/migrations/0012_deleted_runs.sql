-- How each run that retention has deleted ended, so that a backfill still knows which dates are done.
CREATE TABLE deleted_run (
    id {key} PRIMARY KEY,
    tenant {key} NOT NULL,
    job {key} NOT NULL,
    business_date {key} NOT NULL,
    status {key} NOT NULL,
    trigger_name {key},
    rerun_of {key},
    parent {key}
){clustered};
CREATE INDEX deleted_run_by_date ON deleted_run (tenant, job, business_date);
