-- A large value of a tree of runs. With a base, it is the base's first `head` and last `tail` bytes around `content`.
CREATE TABLE large_value (
    root {key} NOT NULL,
    id {key} NOT NULL,
    run {key} NOT NULL,  -- that wrote it
    base {key},
    head INTEGER NOT NULL,
    tail INTEGER NOT NULL,
    content {bytes} NOT NULL,
    PRIMARY KEY (root, id)
);

-- A long run's state, as the journal's rows before `sequence` leave it.
CREATE TABLE snapshot (
    run {key} PRIMARY KEY,
    sequence INTEGER NOT NULL,
    format INTEGER NOT NULL,
    state {bytes} NOT NULL
);

-- The ended visits that a snapshot leaves out, as users see them. A stretch is a thousand visit numbers.
CREATE TABLE past_visits (
    run {key} NOT NULL,
    stretch INTEGER NOT NULL,
    id {key} NOT NULL,
    views {bytes} NOT NULL,
    PRIMARY KEY (run, stretch, id)
);
