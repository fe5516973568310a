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

-- The names that `record` writes (src/model/names.h). A snapshot owns the first three, and a trace
-- the last. A module, name or block is a position in its table; the names begin at 1.
CREATE TABLE fact_modules (
    id INTEGER PRIMARY KEY,
    parent INTEGER, name TEXT, type TEXT, parameter_count INTEGER, called INTEGER,
    input_shape TEXT, output_shape TEXT
);
CREATE TABLE fact_names (
    id INTEGER PRIMARY KEY,
    module INTEGER, role INTEGER, phase INTEGER, tensor TEXT, op TEXT, shape TEXT, dtype TEXT
);
CREATE TABLE fact_source_lines (id INTEGER PRIMARY KEY, file TEXT, line INTEGER, text TEXT);
CREATE TABLE fact_block_names (id INTEGER PRIMARY KEY, block INTEGER, name INTEGER);

-- Which message it is, and what the lines around it tell of the job. The advice is chosen by these.
ALTER TABLE fact_oom_messages ADD COLUMN form TEXT;
ALTER TABLE fact_oom_messages ADD COLUMN program TEXT;
ALTER TABLE fact_oom_messages ADD COLUMN place TEXT;
ALTER TABLE fact_oom_messages ADD COLUMN platform TEXT;

-- In a long log, a row of fact_gpu_samples or fact_process_samples stands for a series of samples,
-- and the row with its id here says how each differs from it, the first by nothing. `changes` is a
-- JSON list of [id, time in units of resolution_ns, poll, used MiB], and for a GPU also
-- [..., utilization, free MiB].
CREATE TABLE fact_gpu_series (id INTEGER PRIMARY KEY, changes TEXT);
CREATE TABLE fact_process_series (id INTEGER PRIMARY KEY, changes TEXT);

-- Each step makes much the same blocks as the last, so what repeats is written once, as a kind. That
-- halves the work of writing a block. `kind` is a position in its table, and the two counts of
-- events start from `alloc_event`. The rest means what it did in fact_blocks.
CREATE TABLE fact_block_kinds (
    id INTEGER PRIMARY KEY,
    address INTEGER, stream INTEGER, pool INTEGER, requested_bytes INTEGER, alloc_stack INTEGER,
    free_stack INTEGER, done_stack INTEGER, events_to_free INTEGER, events_to_done INTEGER
);
CREATE TABLE fact_allocations (
    id INTEGER PRIMARY KEY,
    kind INTEGER, alloc_event INTEGER, alloc_us INTEGER, free_us INTEGER, done_us INTEGER
);
INSERT INTO fact_block_kinds
SELECT id, address, stream, pool, requested_bytes, alloc_stack, free_stack, done_stack,
    free_event - alloc_event, done_event - alloc_event
FROM fact_blocks;
INSERT INTO fact_allocations
SELECT id, id & 0xffffffff, alloc_event, alloc_us, free_us, done_us FROM fact_blocks;
DROP TABLE fact_blocks;
