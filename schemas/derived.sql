-- What analysis makes of the facts. These tables are dropped and filled again when one is missing
-- or ANALYSIS_VERSION differs, so they may change without a migration. Ids are as in facts.sql.

CREATE TABLE derived_state (analysis_version INTEGER, tables INTEGER);

-- Owned by a trace: its digest. Bytes by category are JSON lists.

CREATE TABLE derived_digests (
    id INTEGER PRIMARY KEY,
    history INTEGER, start_us INTEGER, end_us INTEGER, start_reserved_bytes INTEGER,
    peak_requested INTEGER, peak_allocated INTEGER, peak_active INTEGER, peak_reserved INTEGER,
    category_peak_bytes TEXT, contradiction TEXT, undecided_findings INTEGER
);
CREATE TABLE derived_moments (
    id INTEGER PRIMARY KEY,
    event INTEGER, time_us INTEGER, step INTEGER, phase INTEGER, bytes_requested INTEGER,
    bytes_allocated INTEGER, bytes_active INTEGER, bytes_reserved INTEGER, releasable_bytes INTEGER,
    fragmented_bytes INTEGER, private_pool_bytes INTEGER, largest_free_bytes INTEGER,
    weak_bytes INTEGER, measured_categories INTEGER, category_bytes TEXT, pending_bytes TEXT
);
CREATE TABLE derived_steps (
    id INTEGER PRIMARY KEY,
    number INTEGER, first_event INTEGER, last_event INTEGER, start_us INTEGER, end_us INTEGER,
    peak_event INTEGER, peak_requested INTEGER, peak_allocated INTEGER, peak_active INTEGER,
    peak_reserved INTEGER, end_requested INTEGER, end_allocated INTEGER, end_active INTEGER,
    end_reserved INTEGER
);
CREATE TABLE derived_leads (
    id INTEGER PRIMARY KEY,
    changes TEXT, peak_bytes INTEGER, saving_bytes INTEGER, limit_bytes INTEGER, fits INTEGER,
    changes_training INTEGER
);
CREATE TABLE derived_caveats (id INTEGER PRIMARY KEY, kind INTEGER);

-- Owned by a trace, and there for the views alone: commands label a history as they load it.
-- Each distinct label is kept once. A stretch is a run of blocks born in one step: its id is that of
-- its first block, and it lists the position in derived_labels of each one's label.

CREATE TABLE derived_labels (
    id INTEGER PRIMARY KEY,
    category TEXT, detail TEXT, rule TEXT, phase TEXT, line TEXT, weak INTEGER,
    padding_bytes INTEGER, pool INTEGER,
    module TEXT, layer INTEGER, op TEXT, tensor TEXT, shape TEXT, dtype TEXT, maker TEXT
);
CREATE TABLE derived_stretches (id INTEGER PRIMARY KEY, step INTEGER, labels TEXT);
CREATE INDEX derived_stretches_by_step ON derived_stretches (step);

-- Owned by a trace with a long history: its blocks at the peak, labelled, and its modules.

CREATE TABLE derived_excerpts (id INTEGER PRIMARY KEY, layer_count INTEGER, caveat INTEGER);
CREATE TABLE derived_modules (
    id INTEGER PRIMARY KEY,
    name TEXT, label TEXT, pattern TEXT, type TEXT, parent INTEGER, layer INTEGER,
    parameter_count INTEGER, output_shape TEXT
);
CREATE TABLE derived_peak_blocks (
    id INTEGER PRIMARY KEY,
    address INTEGER, stream INTEGER, requested_bytes INTEGER, size_bytes INTEGER,
    alloc_event INTEGER, free_event INTEGER, done_event INTEGER, stack INTEGER, step INTEGER,
    pool INTEGER, rule INTEGER, category INTEGER, phase INTEGER, weak INTEGER, module INTEGER,
    name_module INTEGER, name_role INTEGER, name_phase INTEGER, name_tensor TEXT, name_op TEXT,
    name_shape TEXT, name_dtype TEXT, name_maker TEXT, name_call TEXT, name_operands TEXT,
    name_grad INTEGER
);

-- The lists of a source's log once more, in the form that src/store/packed.c loads quickly.

CREATE TABLE derived_packed_rows (
    source_id INTEGER, list TEXT, last_row INTEGER, data BLOB,
    UNIQUE (source_id, list, last_row)
);

-- Owned by a run, and there for the views alone: commands join the sources as they open it.

CREATE TABLE derived_runs (id INTEGER PRIMARY KEY, peak_gpu_used_bytes INTEGER);
CREATE TABLE derived_clocks (
    id INTEGER PRIMARY KEY,
    source_id INTEGER, utc_offset_s INTEGER, shift_ns INTEGER, evidence TEXT
);
CREATE TABLE derived_gpus (
    id INTEGER PRIMARY KEY,
    gpu TEXT, host TEXT, name TEXT, uuid TEXT, samples INTEGER, peak_used_bytes INTEGER,
    total_bytes INTEGER
);
CREATE TABLE derived_processes (
    id INTEGER PRIMARY KEY,
    process TEXT, host TEXT, name TEXT, gpu TEXT, pid INTEGER, rank INTEGER, samples INTEGER,
    peak_used_bytes INTEGER, peak_cuda_bytes INTEGER
);
CREATE TABLE derived_allocators (
    id INTEGER PRIMARY KEY,
    trace_id INTEGER, process TEXT, gpu TEXT, history TEXT, rank INTEGER, device INTEGER,
    events INTEGER, steps INTEGER, peak_requested INTEGER, peak_allocated INTEGER,
    peak_active INTEGER, peak_reserved INTEGER, end_requested INTEGER, end_allocated INTEGER,
    end_active INTEGER, end_reserved INTEGER, peak_is_known INTEGER
);
