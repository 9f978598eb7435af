-- A start that is owed later, once or repeatedly. Its row goes when the last one has been made.
CREATE TABLE delay (
    tenant {key} NOT NULL,
    id {key} NOT NULL,
    next_at BIGINT NOT NULL,
    body {bytes} NOT NULL,
    PRIMARY KEY (tenant, id)
);

CREATE INDEX delay_by_time ON delay (next_at);
