-- Takes the facts from store format 2 to 3. Ids and columns follow the conventions of facts.sql.

-- Earlier releases kept secrets. The two functions are those of src/base/secrets.h.
UPDATE fact_properties SET value = mask_command(value) WHERE key = 'command';
UPDATE fact_source_lines SET text = mask_source(text);
UPDATE fact_frames SET fx_trace = mask_source(fx_trace) WHERE fx_trace NOT NULL;

-- The operators that made a block, and what they read. `operands` is a JSON list of names.
ALTER TABLE fact_names ADD COLUMN maker TEXT;
ALTER TABLE fact_names ADD COLUMN call TEXT;
ALTER TABLE fact_names ADD COLUMN operands TEXT DEFAULT '[0,0,0]';
ALTER TABLE fact_names ADD COLUMN grad INTEGER;

-- The log of steps that `record` keeps. A source owns it.
CREATE TABLE fact_steps (
    id INTEGER PRIMARY KEY,
    kind INTEGER, number INTEGER, time_us INTEGER, pid INTEGER, device INTEGER,
    allocated_bytes INTEGER, reserved_bytes INTEGER, peak_allocated_bytes INTEGER,
    peak_reserved_bytes INTEGER, input_elements INTEGER, inputs TEXT
);
