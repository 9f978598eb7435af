-- A stamp changes with whatever changes which runs of a date are outdated, so that servers can keep their answer until then.
-- Each partition has its own row, so no two servers write the same one.
CREATE TABLE date_stamp (
    tenant {key} NOT NULL,
    business_date {key} NOT NULL,  -- empty for a change that may concern any date
    part INTEGER NOT NULL,
    stamp {key} NOT NULL,  -- it begins with its time, as an id does
    PRIMARY KEY (tenant, business_date, part)
){clustered};
