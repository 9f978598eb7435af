-- The claims of tasks on resources, both those that are held and those that wait.
CREATE TABLE resource_claim (
    run {key} NOT NULL,
    number INTEGER NOT NULL,
    part INTEGER NOT NULL,
    held INTEGER NOT NULL,
    since BIGINT NOT NULL,
    message {bytes} NOT NULL,
    PRIMARY KEY (run, number)
);

CREATE INDEX resource_claim_by_part ON resource_claim (part);
