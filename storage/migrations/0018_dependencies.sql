-- Each success of another job that a run started on.
CREATE TABLE run_input (
    run {key} NOT NULL,
    job {key} NOT NULL,
    business_date {key} NOT NULL,
    number INTEGER NOT NULL,  -- a job may have several successes for a date, as for two markets
    used {key} NOT NULL,  -- a run, a mark, or empty if the condition was waived
    newest {key} NOT NULL,  -- the job's newest run for the date at that time
    calls INTEGER NOT NULL,  -- 1 if the job's called runs count
    tenant {key} NOT NULL,
    own_date {key} NOT NULL,  -- the business date of `run`
    last_end BIGINT,  -- of the job's successes at that time, if a run was missing and may yet succeed
    PRIMARY KEY (run, job, business_date, number)
){clustered};
CREATE INDEX run_input_by_job ON run_input (tenant, business_date, job, newest);
CREATE INDEX run_input_by_used ON run_input (used);
CREATE INDEX run_input_of_other_dates ON run_input (tenant, own_date, business_date) WHERE own_date <> business_date;
CREATE INDEX run_input_unfinished ON run_input (tenant, business_date, job) WHERE last_end IS NOT NULL;

-- The runs that take the place of any earlier success of their job and date. Only jobs with dependants have rows.
CREATE TABLE superseding_run (
    run {key} PRIMARY KEY,
    tenant {key} NOT NULL,
    business_date {key} NOT NULL,
    job {key} NOT NULL,
    root {key}  -- of a called run
){clustered};
CREATE INDEX superseding_run_by_date ON superseding_run (tenant, business_date, job);

-- A person has accepted the run as it is, whatever the superseding runs up to this one have changed.
CREATE TABLE accepted_run (
    run {key} PRIMARY KEY,
    up_to {key} NOT NULL
){clustered};

-- The files that a run waited for, while they are watched.
CREATE TABLE file_watch (
    run {key} NOT NULL,
    name {key} NOT NULL,  -- of the condition
    part INTEGER NOT NULL,
    body {bytes} NOT NULL,
    PRIMARY KEY (run, name)
);

CREATE TABLE replaced_file (
    run {key} PRIMARY KEY,
    note TEXT NOT NULL,
    cause {key} NOT NULL  -- its time, written as an id begins, so that it can be accepted as a superseding run is
){clustered};

CREATE TABLE redo (
    id {key} PRIMARY KEY,
    tenant {key} NOT NULL,
    part INTEGER NOT NULL,
    unfinished INTEGER NOT NULL,  -- 1 until its runs are all created or, once it is cancelled, withdrawn
    body {bytes} NOT NULL
);
CREATE INDEX redo_by_tenant ON redo (tenant, id);
