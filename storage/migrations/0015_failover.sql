-- PostgreSQL empties an unlogged table when it crashes or fails over, which is when it may forget commits. Every engine
-- then finds its lease gone, and loads what the database really has.
DROP TABLE lease;
CREATE {unlogged}TABLE lease (
    holder TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);

-- A database that has gone back gives out the same revisions again, and their times tell them apart.
CREATE TABLE catalog_revision (
    revision BIGINT PRIMARY KEY,
    made_at BIGINT NOT NULL
);
INSERT INTO catalog_revision SELECT revision, 0 FROM catalog;

-- Until then, the server may act on its copy of the catalog without reading the database again.
CREATE {unlogged}TABLE catalog_reader (
    server TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);
