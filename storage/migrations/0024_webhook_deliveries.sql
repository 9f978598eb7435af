-- The latest deliveries that each webhook has taken. Ids sort by time.
CREATE TABLE webhook_delivery (
    tenant {key} NOT NULL,
    webhook {key} NOT NULL,
    id {key} NOT NULL,
    received_at BIGINT NOT NULL,
    body {bytes} NOT NULL,
    PRIMARY KEY (tenant, webhook, id)
);
