-- Derived, and owned by a trace: the OOMs and findings of its digest. See derived.sql.

CREATE TABLE derived_ooms (
    id INTEGER PRIMARY KEY,
    event INTEGER, time_us INTEGER, step INTEGER, phase INTEGER, repeats INTEGER, fatal INTEGER,
    still_growing INTEGER, request_bytes INTEGER, segment_bytes INTEGER, allocated_bytes INTEGER,
    active_bytes INTEGER, reserved_bytes INTEGER, device_free_bytes INTEGER, line TEXT,
    largest_free_bytes INTEGER, pinned_bytes INTEGER, pin_count INTEGER, pin_bytes INTEGER,
    pin_line TEXT, remedy_conf TEXT, remedy_bytes INTEGER
);
CREATE TABLE derived_findings (
    id INTEGER PRIMARY KEY,
    kind TEXT, bytes INTEGER, message TEXT, advice TEXT, process TEXT, rank INTEGER, device INTEGER
);
