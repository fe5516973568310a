-- Takes the facts from store format 1 to 2. Ids and columns follow the conventions of facts.sql.

-- What `ingest --tag` says of a run, in the order given.
CREATE TABLE fact_tags (
    run_id INTEGER NOT NULL,
    key TEXT NOT NULL, value TEXT NOT NULL,
    UNIQUE (run_id, key)
);

-- What made the block of a profiler's event.
ALTER TABLE fact_readings ADD COLUMN operation TEXT;
ALTER TABLE fact_readings ADD COLUMN caller TEXT;
