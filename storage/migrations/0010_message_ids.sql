-- The first NATS message to bear each Nats-Msg-Id on its subject. The digest is of both.
CREATE TABLE message_id (
    digest {bytes} NOT NULL,
    identity {key} NOT NULL,
    stored_at BIGINT NOT NULL,
    PRIMARY KEY (digest, identity)
);

CREATE INDEX message_id_by_time ON message_id (stored_at);
