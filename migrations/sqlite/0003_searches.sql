-- Workflow engines poll for the ended jobs of one name or one user. A job enters these only when it ends.
CREATE INDEX ended_jobs_by_name ON jobs (lower(name), ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX ended_jobs_by_uid ON jobs (uid, ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX ended_jobs_by_user ON jobs (user_name, ended_at) WHERE ended_at IS NOT NULL;

-- The few jobs of an array that stand for several indices, which jobs_by_array finds only by the first of them.
CREATE INDEX ranges_by_array ON jobs (array_id) WHERE first_index < last_index;
