-- One row. The holder raises the beat twice a second, and a standby takes over once it has stood still for `tenure`
-- milliseconds. `seat` tells the holder's state directory from any other, and `authority` is the SHA-256 of the
-- cluster's certificate.
CREATE TABLE leadership (
    holder TEXT NOT NULL,
    seat TEXT NOT NULL,
    beat INTEGER NOT NULL,
    tenure INTEGER NOT NULL,
    authority TEXT NOT NULL
);
INSERT INTO leadership VALUES ('', '', 0, 0, '');

-- The job ids that were skipped at each restore, since jobs that the backup does not know may have them.
CREATE TABLE restores (
    restored_at INTEGER NOT NULL,
    backed_up_at INTEGER NOT NULL,
    first_skipped_id INTEGER NOT NULL,
    last_skipped_id INTEGER NOT NULL
);
