-- What the files recorded, as they wrote it. This is store format 1: a change needs a migration in
-- src/store/schema.c. Scripts should use the views of views.sql, not these tables.
--
-- Below the first four tables, a row's id is its owner's id times 2^32, plus its position in the
-- owner's list. So an owner's rows lie together and in order, and no table needs an index.
-- Columns mean what the fields of src/model do. Addresses from 2^63 are stored as negative numbers.

CREATE TABLE fact_runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    utc_offset TEXT, clock_shift TEXT, gpu_map TEXT, pid_map TEXT -- overrides, as typed
);
CREATE TABLE fact_sources (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id INTEGER NOT NULL,
    file TEXT NOT NULL,
    kind TEXT, skipped INTEGER, note TEXT, damaged_records INTEGER,
    size_bytes INTEGER, hash INTEGER, read_with TEXT,
    snapshot_id INTEGER,
    UNIQUE (run_id, file)
);
CREATE TABLE fact_snapshots (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id INTEGER NOT NULL,
    file TEXT NOT NULL, rank INTEGER, dumps INTEGER
);
CREATE TABLE fact_traces (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    snapshot_id INTEGER NOT NULL,
    device INTEGER NOT NULL, event_count INTEGER NOT NULL,
    UNIQUE (snapshot_id, device)
);

-- Owned by a snapshot. A stack is a JSON list of positions in fact_frames, innermost first.

CREATE TABLE fact_settings (id INTEGER PRIMARY KEY, key TEXT, value TEXT);
CREATE TABLE fact_frames (
    id INTEGER PRIMARY KEY,
    file TEXT, function TEXT, line INTEGER, fx_node TEXT, fx_op TEXT, fx_trace TEXT
);
CREATE TABLE fact_stacks (id INTEGER PRIMARY KEY, frames TEXT);

-- Owned by a trace. fact_blocks has one row per allocation, with its three events. An event is -1
-- if it preceded the trace and NULL if it never came. A free's stack and time are NULL where the
-- trace has no such event of its own.

CREATE TABLE fact_blocks (
    id INTEGER PRIMARY KEY,
    address INTEGER, stream INTEGER, pool INTEGER, requested_bytes INTEGER, alloc_event INTEGER,
    alloc_us INTEGER, alloc_stack INTEGER, free_event INTEGER, free_us INTEGER, free_stack INTEGER,
    done_event INTEGER, done_us INTEGER, done_stack INTEGER
);
CREATE TABLE fact_segment_events (
    id INTEGER PRIMARY KEY,
    event INTEGER, action INTEGER, time_us INTEGER, stack INTEGER, address INTEGER, stream INTEGER,
    size_bytes INTEGER, pool INTEGER, device_free_bytes INTEGER
);
CREATE TABLE fact_event_notes (id INTEGER PRIMARY KEY, event INTEGER, key TEXT, value TEXT);
CREATE TABLE fact_dumped_segments (
    id INTEGER PRIMARY KEY,
    dump INTEGER, address INTEGER, stream INTEGER, size_bytes INTEGER, pool INTEGER,
    is_large INTEGER, is_expandable INTEGER, stack INTEGER
);
CREATE TABLE fact_dumped_blocks (
    id INTEGER PRIMARY KEY,
    dump INTEGER, address INTEGER, stream INTEGER, size_bytes INTEGER, requested_bytes INTEGER,
    state INTEGER, stack INTEGER
);
CREATE TABLE fact_annotations (
    id INTEGER PRIMARY KEY,
    time_us INTEGER, is_end INTEGER, name TEXT, device INTEGER
);
CREATE TABLE fact_pools (id INTEGER PRIMARY KEY, first INTEGER, second INTEGER);
CREATE TABLE fact_gaps (id INTEGER PRIMARY KEY, first_event INTEGER, last_event INTEGER);

-- Owned by a source. The four columns from `clock` are a time as it was written.

CREATE TABLE fact_gpus (
    id INTEGER PRIMARY KEY,
    "index" INTEGER, uuid TEXT, bus_id TEXT, name TEXT, host TEXT, total_bytes INTEGER, pid INTEGER,
    device INTEGER
);
CREATE TABLE fact_gpu_samples (
    id INTEGER PRIMARY KEY,
    clock INTEGER, time_ns INTEGER, resolution_ns INTEGER, zone_s INTEGER, gpu INTEGER,
    poll INTEGER, used_bytes INTEGER, total_bytes INTEGER, reserved_bytes INTEGER,
    free_bytes INTEGER, utilization_percent INTEGER, instance TEXT
);
CREATE TABLE fact_process_samples (
    id INTEGER PRIMARY KEY,
    clock INTEGER, time_ns INTEGER, resolution_ns INTEGER, zone_s INTEGER, gpu INTEGER,
    poll INTEGER, pid INTEGER, used_bytes INTEGER, name TEXT, type TEXT
);
CREATE TABLE fact_cuda_events (
    id INTEGER PRIMARY KEY,
    clock INTEGER, time_ns INTEGER, resolution_ns INTEGER, zone_s INTEGER, operation INTEGER,
    memory_kind INTEGER, pid INTEGER, device INTEGER, context INTEGER, stream INTEGER,
    correlation INTEGER, address INTEGER, size_bytes INTEGER, pc INTEGER, is_async INTEGER,
    pool_type INTEGER, pool_address INTEGER, pool_size_bytes INTEGER, pool_used_bytes INTEGER,
    pool_threshold_bytes INTEGER, origin TEXT
);
CREATE TABLE fact_ranges (
    id INTEGER PRIMARY KEY,
    clock INTEGER, time_ns INTEGER, resolution_ns INTEGER, zone_s INTEGER, end_ns INTEGER,
    pid INTEGER, name TEXT
);
CREATE TABLE fact_readings (
    id INTEGER PRIMARY KEY,
    clock INTEGER, time_ns INTEGER, resolution_ns INTEGER, zone_s INTEGER, kind INTEGER,
    pid INTEGER, rank INTEGER, device INTEGER, requested_bytes INTEGER, allocated_bytes INTEGER,
    active_bytes INTEGER, reserved_bytes INTEGER, unreleasable_bytes INTEGER,
    peak_requested_bytes INTEGER, peak_allocated_bytes INTEGER, peak_active_bytes INTEGER,
    peak_reserved_bytes INTEGER, precision_bytes INTEGER, ooms INTEGER, retries INTEGER,
    address INTEGER, change_bytes INTEGER, category_bytes TEXT
);
CREATE TABLE fact_oom_messages (
    id INTEGER PRIMARY KEY,
    clock INTEGER, time_ns INTEGER, resolution_ns INTEGER, zone_s INTEGER, line INTEGER,
    pid INTEGER, rank INTEGER, device INTEGER, request_bytes INTEGER, capacity_bytes INTEGER,
    free_bytes INTEGER, allowed_bytes INTEGER, allocated_bytes INTEGER, reserved_bytes INTEGER,
    private_pool_bytes INTEGER, process_bytes INTEGER, in_allocator INTEGER, in_traceback INTEGER,
    "where" TEXT, text TEXT
);
CREATE TABLE fact_oom_neighbours (
    id INTEGER PRIMARY KEY,
    message INTEGER, pid INTEGER, used_bytes INTEGER
);
CREATE TABLE fact_properties (
    id INTEGER PRIMARY KEY,
    host TEXT, pid INTEGER, device INTEGER, key TEXT, value TEXT
);
