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

-- More of what a message tells of the job. Earlier releases read the first two from its text.
ALTER TABLE fact_oom_messages ADD COLUMN backend TEXT;
ALTER TABLE fact_oom_messages ADD COLUMN expandable TEXT;
ALTER TABLE fact_oom_messages ADD COLUMN weights TEXT;
UPDATE fact_oom_messages SET
    backend = CASE WHEN instr(text, 'HIP ') THEN 'rocm' WHEN instr(text, 'XPU ') THEN 'xpu'
        WHEN form = 'mps' THEN 'mps' END,
    expandable = CASE WHEN platform = 'no_expandable_segments' OR form = 'async' THEN 'unsupported'
        WHEN instr(text, 'already allocated') THEN 'too_old' END;
CREATE TABLE fact_oom_buffers (
    id INTEGER PRIMARY KEY,
    message INTEGER, size_bytes INTEGER, shape TEXT, "where" TEXT, operation TEXT
);

-- Earlier releases kept vLLM's figures as properties, and their sum as a reading.
CREATE TABLE fact_servers (
    id INTEGER PRIMARY KEY,
    pid INTEGER, rank INTEGER, device INTEGER, starts INTEGER, weights_bytes INTEGER,
    activation_bytes INTEGER, graph_bytes INTEGER, other_bytes INTEGER, cache_bytes INTEGER,
    total_bytes INTEGER, free_bytes INTEGER, share INTEGER, cache_tokens INTEGER,
    max_length INTEGER, trained_length INTEGER, concurrency_hundredths INTEGER,
    needed_bytes INTEGER, least_share INTEGER, model_bytes INTEGER, layers INTEGER,
    gpu_layers INTEGER, is_uneven INTEGER, is_quantized INTEGER, is_fixed INTEGER, program TEXT
);
INSERT INTO fact_servers (id, program, weights_bytes, activation_bytes, graph_bytes, other_bytes,
    cache_bytes, total_bytes, share)
SELECT id >> 32 << 32, 'vllm',
    max(CASE key WHEN 'vllm_weight_bytes' THEN value + 0 END),
    max(CASE key WHEN 'vllm_activation_bytes' THEN value + 0 END),
    max(CASE key WHEN 'vllm_graph_bytes' THEN value + 0 END),
    max(CASE key WHEN 'vllm_non_torch_bytes' THEN value + 0 END),
    max(CASE key WHEN 'vllm_kv_cache_bytes' THEN value + 0 END),
    max(CASE key WHEN 'vllm_total_bytes' THEN value + 0 END),
    max(CASE key WHEN 'vllm_share_permille' THEN value * 1000 END)
FROM fact_properties WHERE key GLOB 'vllm_*' GROUP BY id >> 32;
DELETE FROM fact_properties WHERE key GLOB 'vllm_*';
DELETE FROM fact_readings
WHERE allocated_bytes IS NULL AND id >> 32 IN (SELECT id >> 32 FROM fact_servers);
