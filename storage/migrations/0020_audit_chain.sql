-- An entry's place in its tenant's chain. Both are null until it is sealed.
ALTER TABLE audit ADD COLUMN number BIGINT;
ALTER TABLE audit ADD COLUMN digest TEXT;
CREATE INDEX audit_in_chain ON audit (tenant, number) WHERE number IS NOT NULL;
CREATE INDEX audit_unsealed ON audit (id) WHERE number IS NULL;
INSERT INTO setting VALUES ('audit_seal', '');
