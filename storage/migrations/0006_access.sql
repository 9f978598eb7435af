CREATE TABLE setup_link (
    digest TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);

-- Recent logins that failed or are being checked.
CREATE TABLE login_attempt (
    name TEXT NOT NULL,  -- a digest, because people type their password into the name field
    address TEXT NOT NULL,
    made_at BIGINT NOT NULL
);
INSERT INTO setting VALUES ('login_lock', '');

CREATE TABLE audit (
    tenant {key} NOT NULL,
    id {key} NOT NULL,
    made_at BIGINT NOT NULL,
    who TEXT NOT NULL,
    action TEXT NOT NULL,
    subject TEXT NOT NULL,
    entry {bytes} NOT NULL,
    PRIMARY KEY (tenant, id)
);

CREATE TABLE draft (
    tenant TEXT NOT NULL,
    job TEXT NOT NULL,
    xml {bytes} NOT NULL,
    PRIMARY KEY (tenant, job)
);
