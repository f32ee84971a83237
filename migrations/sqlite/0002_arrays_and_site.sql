-- A job of an array stands for one index or several. Those lie from first_index to last_index.
ALTER TABLE jobs ADD COLUMN array_id INTEGER;
ALTER TABLE jobs ADD COLUMN array_indices TEXT;
ALTER TABLE jobs ADD COLUMN first_index INTEGER;
ALTER TABLE jobs ADD COLUMN last_index INTEGER;
CREATE INDEX jobs_by_array ON jobs (array_id, first_index) WHERE array_id IS NOT NULL;

-- What scontrol has changed of partitions and nodes, in the order in which it applies.
CREATE TABLE amendments (
    position INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    setting TEXT NOT NULL,
    value TEXT NOT NULL,
    record TEXT NOT NULL
);

CREATE TABLE reservations (
    name TEXT PRIMARY KEY,
    starts_at INTEGER NOT NULL,
    ends_at INTEGER NOT NULL,
    node_list TEXT NOT NULL,
    record TEXT NOT NULL
);
