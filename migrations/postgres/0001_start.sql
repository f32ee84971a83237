-- The same tables as in ../sqlite, where they are explained.

CREATE TABLE controller (
    epoch BIGINT NOT NULL,
    leader TEXT NOT NULL,
    last_job_id BIGINT NOT NULL
);
INSERT INTO controller VALUES (0, '', 0);

CREATE TABLE jobs (
    id BIGINT PRIMARY KEY,
    name TEXT NOT NULL,
    uid BIGINT NOT NULL,
    user_name TEXT NOT NULL,
    partition_name TEXT NOT NULL,
    account TEXT,
    state TEXT NOT NULL,
    restarts BIGINT NOT NULL,
    submitted_at BIGINT NOT NULL,
    ended_at BIGINT,
    record TEXT NOT NULL
);
CREATE INDEX jobs_by_end ON jobs (ended_at);

CREATE TABLE attempts (
    job_id BIGINT NOT NULL,
    number BIGINT NOT NULL,
    state TEXT NOT NULL,
    node_list TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    ended_at BIGINT,
    exit_code BIGINT NOT NULL,
    exit_signal BIGINT NOT NULL,
    ending TEXT,
    record TEXT NOT NULL,
    PRIMARY KEY (job_id, number)
);

CREATE TABLE steps (
    job_id BIGINT NOT NULL,
    attempt BIGINT NOT NULL,
    step TEXT NOT NULL,
    name TEXT NOT NULL,
    state TEXT NOT NULL,
    node_list TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    ended_at BIGINT,
    exit_code BIGINT NOT NULL,
    exit_signal BIGINT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (job_id, attempt, step)
);

CREATE TABLE submissions (
    job_id BIGINT PRIMARY KEY,
    uid BIGINT NOT NULL,
    submission_key TEXT NOT NULL,
    script TEXT,
    arguments TEXT,
    environment TEXT,
    UNIQUE (uid, submission_key)
);

CREATE TABLE contents (
    digest TEXT PRIMARY KEY,
    content BYTEA NOT NULL
);

CREATE TABLE nodes (
    name TEXT PRIMARY KEY,
    cpus BIGINT NOT NULL,
    memory_mb BIGINT NOT NULL,
    gpus BIGINT NOT NULL,
    features TEXT NOT NULL,
    reason TEXT,
    record TEXT NOT NULL
);
