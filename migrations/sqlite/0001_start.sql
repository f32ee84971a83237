-- Times are milliseconds since the Unix epoch. A `record` is the whole object as JSON, and is what the controller
-- reads back. The columns beside it repeat parts of it for people's queries.

-- One row. Every commit checks the epoch, so a controller that was replaced can change nothing.
CREATE TABLE controller (
    epoch INTEGER NOT NULL,
    leader TEXT NOT NULL,
    last_job_id INTEGER NOT NULL
);
INSERT INTO controller VALUES (0, '', 0);

CREATE TABLE jobs (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    uid INTEGER NOT NULL,
    user_name TEXT NOT NULL,
    partition_name TEXT NOT NULL,
    account TEXT,
    state TEXT NOT NULL,
    restarts INTEGER NOT NULL,
    submitted_at INTEGER NOT NULL,
    ended_at INTEGER,
    record TEXT NOT NULL
);
CREATE INDEX jobs_by_end ON jobs (ended_at);

CREATE TABLE attempts (
    job_id INTEGER NOT NULL,
    number INTEGER NOT NULL,
    state TEXT NOT NULL,
    node_list TEXT NOT NULL,
    started_at INTEGER NOT NULL,
    ended_at INTEGER,
    exit_code INTEGER NOT NULL,
    exit_signal INTEGER NOT NULL,
    ending TEXT,
    record TEXT NOT NULL,
    PRIMARY KEY (job_id, number)
);

CREATE TABLE steps (
    job_id INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    step TEXT NOT NULL,
    name TEXT NOT NULL,
    state TEXT NOT NULL,
    node_list TEXT NOT NULL,
    started_at INTEGER NOT NULL,
    ended_at INTEGER,
    exit_code INTEGER NOT NULL,
    exit_signal INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (job_id, attempt, step)
);

-- The last three columns are digests in `contents`.
CREATE TABLE submissions (
    job_id INTEGER PRIMARY KEY,
    uid INTEGER NOT NULL,
    submission_key TEXT NOT NULL,
    script TEXT,
    arguments TEXT,
    environment TEXT,
    UNIQUE (uid, submission_key)
);

-- Scripts, arguments and environments, each stored once under its SHA-256.
CREATE TABLE contents (
    digest TEXT PRIMARY KEY,
    content BLOB NOT NULL
);

CREATE TABLE nodes (
    name TEXT PRIMARY KEY,
    cpus INTEGER NOT NULL,
    memory_mb INTEGER NOT NULL,
    gpus INTEGER NOT NULL,
    features TEXT NOT NULL,
    reason TEXT,
    record TEXT NOT NULL
);
