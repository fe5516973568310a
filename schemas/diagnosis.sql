-- Derived OOMs and findings. See derived.sql.

-- Owned by a trace: those of its digest.
CREATE TABLE derived_ooms (
    id INTEGER PRIMARY KEY,
    event INTEGER, time_us INTEGER, step INTEGER, phase INTEGER, repeats INTEGER, fatal INTEGER,
    still_growing INTEGER, request_bytes INTEGER, segment_bytes INTEGER, allocated_bytes INTEGER,
    active_bytes INTEGER, reserved_bytes INTEGER, device_free_bytes INTEGER, line TEXT,
    largest_free_bytes INTEGER, pinned_bytes INTEGER, pin_count INTEGER, pin_bytes INTEGER,
    pin_line TEXT, remedy_conf TEXT, remedy_bytes INTEGER
);
CREATE TABLE derived_findings (
    id INTEGER PRIMARY KEY, kind INTEGER, variant TEXT, bytes INTEGER, event INTEGER, time_us INTEGER
);
CREATE TABLE derived_figures (
    id INTEGER PRIMARY KEY, finding INTEGER, name TEXT, number INTEGER, text TEXT
);

-- Owned by a run: all that `summary` lists.
CREATE TABLE derived_run_ooms (
    id INTEGER PRIMARY KEY,
    process TEXT, cause TEXT, line TEXT, rank INTEGER, device INTEGER, step INTEGER,
    time_us INTEGER, event INTEGER, fatal INTEGER, repeats INTEGER, request_bytes INTEGER,
    allocated_bytes INTEGER, reserved_bytes INTEGER, free_bytes INTEGER, capacity_bytes INTEGER,
    limit_bytes INTEGER, largest_free_bytes INTEGER
);
CREATE TABLE derived_run_findings (
    id INTEGER PRIMARY KEY,
    kind_name TEXT, variant TEXT, bytes INTEGER, event INTEGER, time_us INTEGER, process TEXT,
    rank INTEGER, device INTEGER, likewise INTEGER
);
CREATE TABLE derived_run_figures (
    id INTEGER PRIMARY KEY, finding INTEGER, name TEXT, number INTEGER, text TEXT
);
