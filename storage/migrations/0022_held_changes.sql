-- Changes that wait, or once waited, for a second person.
CREATE TABLE held_change (
    tenant {key} NOT NULL,
    id {key} NOT NULL,
    state TEXT NOT NULL,
    digest TEXT NOT NULL,  -- of who asks for what, so that asking again makes no second one
    record {bytes} NOT NULL,
    differences {bytes} NOT NULL,
    content {bytes},  -- what approving writes, with its secrets sealed. Null once it is decided
    PRIMARY KEY (tenant, id)
);
CREATE INDEX held_change_by_state ON held_change (tenant, state, id);
