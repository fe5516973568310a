-- The views that `query` offers, column by column. Their names and columns are kept in every later
-- release, except for internal_*. Sizes are in bytes, and no data is NULL.

CREATE VIEW internal_traces AS
SELECT r.name AS run, a.process, a.rank, a.device, t.id, t.snapshot_id
FROM fact_runs r
JOIN derived_allocators a ON a.id BETWEEN r.id << 32 AND (r.id << 32) + 0xffffffff
JOIN fact_traces t ON t.id = a.trace_id;

-- One row per run.
CREATE VIEW runs AS SELECT
    r.name AS run, -- the run's name
    -- files read
    (SELECT count(*) FROM fact_sources WHERE run_id = r.id AND NOT skipped) AS sources,
    count(a.id) AS allocators, -- processes times the devices that each used
    sum(a.events) AS events, -- in all its traces
    max(a.peak_allocated) AS peak_allocated_bytes, -- of the fullest allocator
    max(a.peak_reserved) AS peak_reserved_bytes, -- likewise
    -- nvidia-smi's highest reading on the job's GPUs while it ran
    (SELECT peak_gpu_used_bytes FROM derived_runs WHERE id = r.id << 32) AS peak_gpu_used_bytes
FROM fact_runs r
LEFT JOIN derived_allocators a ON a.id BETWEEN r.id << 32 AND (r.id << 32) + 0xffffffff
GROUP BY r.id;

-- One row per tag that `ingest --tag` gave a run.
CREATE VIEW tags AS SELECT
    r.name AS run, -- the run's name
    t.key, -- such as commit
    t.value -- as typed
FROM fact_runs r
JOIN fact_tags t ON t.run_id = r.id;

-- One row per file.
CREATE VIEW sources AS SELECT
    r.name AS run, -- the run's name
    s.file, -- its path within the folder
    s.kind, -- its format; several are joined by +
    CASE WHEN s.skipped THEN 'skipped' ELSE 'read' END AS status, -- read or skipped
    s.note, -- why it was skipped, or what was assumed
    s.damaged_records, -- lines or records left out
    s.size_bytes, -- on disk
    c.utc_offset_s, -- the zone found for its local times, east of Greenwich
    c.evidence AS clock_evidence -- how its times were aligned
FROM fact_runs r
JOIN fact_sources s ON s.run_id = r.id
LEFT JOIN derived_clocks c ON c.source_id = s.id;

-- One row per physical GPU that a log sampled.
CREATE VIEW gpus AS SELECT
    r.name AS run, -- the run's name
    g.gpu, -- unique within the run
    g.host, -- if known
    g.name, -- its model
    g.uuid, -- if logged
    g.samples, -- readings with a memory figure
    g.peak_used_bytes, -- the highest memory.used
    g.total_bytes -- memory.total
FROM fact_runs r
JOIN derived_gpus g ON g.id BETWEEN r.id << 32 AND (r.id << 32) + 0xffffffff;

-- One row per process and GPU.
CREATE VIEW processes AS SELECT
    r.name AS run, -- the run's name
    p.process, -- unique within the run
    p.host, -- if known
    p.pid, -- if known
    p.rank, -- if known
    p.name, -- its program
    p.gpu, -- as in gpus
    p.samples, -- readings with a memory figure
    p.peak_used_bytes, -- by nvidia-smi
    p.peak_cuda_bytes -- by CUPTI, on the device
FROM fact_runs r
JOIN derived_processes p ON p.id BETWEEN r.id << 32 AND (r.id << 32) + 0xffffffff;

-- One row per process and device that PyTorch used.
CREATE VIEW allocators AS SELECT
    r.name AS run, -- the run's name
    a.process, -- as in processes
    a.rank, -- if known
    a.device, -- the process's CUDA ordinal
    a.gpu, -- as in gpus, or cuda:N
    a.history, -- whole, partial or none
    a.events, -- in its trace
    a.steps, -- found in its trace
    a.peak_requested AS peak_requested_bytes, -- the highest of what tensors asked for
    a.peak_allocated AS peak_allocated_bytes, -- the highest of memory_allocated()
    a.peak_reserved AS peak_reserved_bytes, -- the highest of memory_reserved()
    a.end_requested AS end_requested_bytes, -- at the end, what tensors asked for
    a.end_allocated AS end_allocated_bytes, -- at the end, memory_allocated()
    a.end_reserved AS end_reserved_bytes, -- at the end, memory_reserved()
    a.peak_is_known -- 0 if peak_allocated_bytes is only a lower bound, or null
FROM fact_runs r
JOIN derived_allocators a ON a.id BETWEEN r.id << 32 AND (r.id << 32) + 0xffffffff;

-- One row per step of a trace.
CREATE VIEW steps AS SELECT
    t.run, -- the run's name
    t.process, -- as in allocators
    t.rank, -- if known
    t.device, -- its CUDA ordinal
    p.number AS step, -- from 1
    p.first_event, -- a position in the trace
    p.last_event, -- inclusive
    p.start_us, -- since the Unix epoch
    p.end_us, -- likewise
    p.peak_requested AS peak_requested_bytes, -- the highest of what tensors asked for
    p.peak_allocated AS peak_allocated_bytes, -- the highest of memory_allocated()
    p.peak_reserved AS peak_reserved_bytes, -- the highest of memory_reserved()
    p.end_requested AS end_requested_bytes, -- at the end, what tensors asked for
    p.end_allocated AS end_allocated_bytes, -- at the end, memory_allocated()
    p.end_reserved AS end_reserved_bytes -- at the end, memory_reserved()
FROM internal_traces t
JOIN derived_steps p ON p.id BETWEEN t.id << 32 AND (t.id << 32) + 0xffffffff;

-- One row per block.
CREATE VIEW allocations AS SELECT
    t.run, -- the run's name
    t.process, -- as in allocators
    t.rank, -- if known
    t.device, -- its CUDA ordinal
    b.alloc_event, -- a position in the trace; -1 if older than it
    b.alloc_event + k.events_to_free AS free_event, -- where the tensor was released; null if never
    b.alloc_event + k.events_to_done AS free_completed_event, -- where the block became reusable
    b.alloc_us, -- since the Unix epoch
    b.free_us, -- likewise
    b.done_us AS free_completed_us, -- likewise
    printf('0x%x', k.address) AS address, -- in hexadecimal
    printf('0x%x', k.stream) AS stream, -- the raw handle; 0x0 is the default stream
    p.first || ',' || p.second AS pool, -- 0,0 is the default pool
    k.requested_bytes, -- what the tensor asked for
    k.requested_bytes + l.padding_bytes AS size_bytes, -- what memory_allocated() counts
    l.category, -- without any finer name
    l.detail, -- the finer name, such as backward for temporaries
    l.rule, -- the rule that gave the category
    l.weak, -- 1 if its evidence is weak
    d.step, -- of its birth
    l.phase, -- of its birth
    l.line, -- the user's or the model's line that made it
    (t.snapshot_id << 32) + k.alloc_stack AS stack, -- as in stacks
    (t.snapshot_id << 32) + k.free_stack AS free_stack, -- likewise
    (t.snapshot_id << 32) + k.done_stack AS free_completed_stack, -- likewise
    l.module, -- as the command modules names it
    l.layer, -- the repeated layer that the module is in, from 0
    l.op, -- the operator that saved it, or else made it
    l.tensor, -- its name, if names were recorded
    l.shape, -- likewise
    l.dtype, -- likewise
    l.maker -- the innermost operator that made it, if operators were recorded
FROM internal_traces t
CROSS JOIN derived_stretches d ON d.id BETWEEN t.id << 32 AND (t.id << 32) + 0xffffffff
CROSS JOIN json_each(d.labels) j
CROSS JOIN fact_allocations b ON b.id = d.id + j.key
LEFT JOIN fact_block_kinds k ON k.id = (t.id << 32) + b.kind
LEFT JOIN derived_labels l ON l.id = (t.id << 32) + j.value
LEFT JOIN fact_pools p ON p.id = (t.id << 32) + l.pool;

-- One row per frame of each stack.
CREATE VIEW stacks AS SELECT
    r.name AS run, -- the run's name
    k.id AS stack, -- unique within the store, and not kept by a new ingest
    j.key AS depth, -- 0 is the innermost frame
    f.file, -- as recorded
    f.line, -- 0 if unknown
    f.function -- as recorded
FROM fact_stacks k
CROSS JOIN json_each(k.frames) j
CROSS JOIN fact_frames f ON f.id = (k.id >> 32 << 32) + j.value
JOIN fact_snapshots n ON n.id = k.id >> 32
JOIN fact_runs r ON r.id = n.run_id;

-- One row per trace entry that is not about a block.
CREATE VIEW segment_events AS SELECT
    t.run, -- the run's name
    t.process, -- as in allocators
    t.rank, -- if known
    t.device, -- its CUDA ordinal
    e.event, -- its position
    -- as PyTorch names it; for other, see event_notes
    CASE e.action WHEN 3 THEN 'segment_alloc' WHEN 4 THEN 'segment_free' WHEN 5 THEN 'segment_map'
        WHEN 6 THEN 'segment_unmap' WHEN 7 THEN 'oom' WHEN 8 THEN 'snapshot' WHEN 9 THEN 'other' END
        AS action,
    e.time_us, -- since the Unix epoch
    printf('0x%x', e.address) AS address, -- in hexadecimal
    printf('0x%x', e.stream) AS stream, -- the raw handle
    e.size_bytes, -- of the segment, or of the failed request
    e.device_free_bytes, -- the driver's, at an oom
    (t.snapshot_id << 32) + e.stack AS stack -- as in stacks
FROM internal_traces t
JOIN fact_segment_events e ON e.id BETWEEN t.id << 32 AND (t.id << 32) + 0xffffffff;

-- One row per segment at a dump.
CREATE VIEW segments AS SELECT
    t.run, -- the run's name
    t.process, -- as in allocators
    t.rank, -- if known
    t.device, -- its CUDA ordinal
    g.dump, -- 0 is the last dump, 1 the one before
    printf('0x%x', g.address) AS address, -- in hexadecimal
    printf('0x%x', g.stream) AS stream, -- the raw handle
    p.first || ',' || p.second AS pool, -- 0,0 is the default pool
    g.size_bytes, -- reserved by it
    g.is_large, -- 0 for the small pool
    g.is_expandable, -- 1 for a run of mapped pages
    (t.snapshot_id << 32) + g.stack AS stack -- as in stacks
FROM internal_traces t
JOIN fact_dumped_segments g ON g.id BETWEEN t.id << 32 AND (t.id << 32) + 0xffffffff
LEFT JOIN fact_pools p ON p.id = (t.id << 32) + g.pool;

-- One row per further key of a trace entry.
CREATE VIEW event_notes AS SELECT
    t.run, -- the run's name
    t.process, -- as in allocators
    t.rank, -- if known
    t.device, -- its CUDA ordinal
    n.event, -- the entry's position
    n.key, -- such as user_metadata or compile_context
    n.value -- its text
FROM internal_traces t
JOIN fact_event_notes n ON n.id BETWEEN t.id << 32 AND (t.id << 32) + 0xffffffff;

-- One row per end of a record_function range.
CREATE VIEW annotations AS SELECT
    t.run, -- the run's name
    t.process, -- as in allocators
    t.rank, -- if known
    t.device, -- its CUDA ordinal
    n.time_us, -- since the Unix epoch
    CASE n.is_end WHEN 0 THEN 'START' WHEN 1 THEN 'END' END AS stage, -- START or END
    n.name -- such as Optimizer.step#AdamW.step
FROM internal_traces t
JOIN fact_annotations n ON n.id BETWEEN t.id << 32 AND (t.id << 32) + 0xffffffff;

-- One row per allocator setting, and per fact that record noted about the job.
CREATE VIEW settings AS SELECT
    t.run, -- the run's name
    t.process, -- as in allocators
    t.rank, -- if known
    t.device, -- its CUDA ordinal
    g.key, -- nested keys are dotted
    g.value -- as text
FROM internal_traces t
JOIN fact_settings g ON g.id BETWEEN t.snapshot_id << 32 AND (t.snapshot_id << 32) + 0xffffffff;

CREATE VIEW internal_gpu_samples AS SELECT
    m.clock,
    m.time_ns + max(coalesce(m.resolution_ns, 1), 1) * coalesce(json_extract(e.value, '$[1]'), 0)
        AS time_ns,
    m.resolution_ns, m.zone_s, m.gpu,
    m.poll + coalesce(json_extract(e.value, '$[2]'), 0) AS poll,
    m.used_bytes + 1048576 * coalesce(json_extract(e.value, '$[3]'), 0) AS used_bytes,
    m.total_bytes, m.reserved_bytes,
    m.free_bytes + 1048576 * coalesce(json_extract(e.value, '$[5]'), 0) AS free_bytes,
    m.utilization_percent + coalesce(json_extract(e.value, '$[4]'), 0) AS utilization_percent,
    m.instance,
    m.id AS row_id, m.id + coalesce(json_extract(e.value, '$[0]'), 0) AS id
FROM fact_gpu_samples m
LEFT JOIN fact_gpu_series c ON c.id = m.id
LEFT JOIN json_each(c.changes) e;

CREATE VIEW internal_process_samples AS SELECT
    m.clock,
    m.time_ns + max(coalesce(m.resolution_ns, 1), 1) * coalesce(json_extract(e.value, '$[1]'), 0)
        AS time_ns,
    m.resolution_ns, m.zone_s, m.gpu,
    m.poll + coalesce(json_extract(e.value, '$[2]'), 0) AS poll,
    m.pid,
    m.used_bytes + 1048576 * coalesce(json_extract(e.value, '$[3]'), 0) AS used_bytes,
    m.name, m.type,
    m.id AS row_id, m.id + coalesce(json_extract(e.value, '$[0]'), 0) AS id
FROM fact_process_samples m
LEFT JOIN fact_process_series c ON c.id = m.id
LEFT JOIN json_each(c.changes) e;

-- One row per reading of a GPU by nvidia-smi or another monitor.
CREATE VIEW gpu_samples AS SELECT
    r.name AS run, -- the run's name
    s.file, -- the file that has the record
    m.time_ns + c.shift_ns AS time_ns, -- on the run's one clock; null if the file is unjoined
    m.time_ns AS written_ns, -- as written; a local time counts as if it were UTC
    g."index" AS gpu_index, -- nvidia-smi's index, if the file gives it
    g.uuid AS gpu_uuid, -- likewise
    g.bus_id AS gpu_bus_id, -- likewise
    m.instance, -- a MIG instance; null for the whole GPU
    m.used_bytes, -- memory.used
    m.total_bytes, -- memory.total
    m.utilization_percent -- utilization.gpu
FROM fact_runs r
JOIN fact_sources s ON s.run_id = r.id
LEFT JOIN derived_clocks c ON c.source_id = s.id
JOIN internal_gpu_samples m ON m.row_id BETWEEN s.id << 32 AND (s.id << 32) + 0xffffffff
LEFT JOIN fact_gpus g ON g.id = (s.id << 32) + m.gpu;

-- One row per reading of a process by nvidia-smi.
CREATE VIEW process_samples AS SELECT
    r.name AS run, -- the run's name
    s.file, -- the file that has the record
    m.time_ns + c.shift_ns AS time_ns, -- on the run's one clock; null if the file is unjoined
    m.time_ns AS written_ns, -- as written; a local time counts as if it were UTC
    g."index" AS gpu_index, -- nvidia-smi's index, if the file gives it
    g.uuid AS gpu_uuid, -- likewise
    g.bus_id AS gpu_bus_id, -- likewise
    m.pid, -- as nvidia-smi shows it
    m.name, -- its program
    m.used_bytes -- its memory on that GPU
FROM fact_runs r
JOIN fact_sources s ON s.run_id = r.id
LEFT JOIN derived_clocks c ON c.source_id = s.id
JOIN internal_process_samples m ON m.row_id BETWEEN s.id << 32 AND (s.id << 32) + 0xffffffff
LEFT JOIN fact_gpus g ON g.id = (s.id << 32) + m.gpu
WHERE m.pid IS NOT NULL;

-- One row per memory record of CUPTI or Nsight Systems, duplicates included.
CREATE VIEW cuda_events AS SELECT
    r.name AS run, -- the run's name
    s.file, -- the file that has the record
    e.time_ns + c.shift_ns AS time_ns, -- on the run's one clock; null if the file is unjoined
    e.time_ns AS written_ns, -- as written; a local time counts as if it were UTC
    -- what happened
    CASE e.operation WHEN 0 THEN 'allocate' WHEN 1 THEN 'release' WHEN 2 THEN 'pool_created' WHEN 3
        THEN 'pool_destroyed' WHEN 4 THEN 'pool_trimmed' END AS operation,
    -- pageable and pinned are host memory
    CASE e.memory_kind WHEN 0 THEN 'unknown' WHEN 1 THEN 'pageable' WHEN 2 THEN 'pinned' WHEN 3 THEN
        'device' WHEN 4 THEN 'array' WHEN 5 THEN 'managed' WHEN 6 THEN 'device_static' WHEN 7 THEN
        'managed_static' END AS memory_kind,
    e.pid, -- of the process
    e.device, -- its CUDA ordinal
    CASE WHEN e.address IS NOT NULL THEN printf('0x%x', e.address) END AS address, -- in hexadecimal
    e.size_bytes, -- as requested
    e.pool_size_bytes, -- what its cudaMallocAsync pool then held
    e.origin -- the allocating library, or a variable's name
FROM fact_runs r
JOIN fact_sources s ON s.run_id = r.id
LEFT JOIN derived_clocks c ON c.source_id = s.id
JOIN fact_cuda_events e ON e.id BETWEEN s.id << 32 AND (s.id << 32) + 0xffffffff;

-- One row per finding that `summary` lists when given no option. Only `summary` has the sentences.
CREATE VIEW findings AS SELECT
    r.name AS run, -- the run's name
    f.kind_name AS kind, -- such as oom or leak
    f.bytes, -- what is at stake; docs/findings.md says what that is for each kind
    f.process, -- whose it is, if one allocator's
    f.rank, -- likewise
    f.device, -- likewise
    f.likewise AS other_allocators, -- how many more it stands for
    f.event, -- where the trace shows it best
    f.time_us, -- the same, in Unix microseconds
    f.variant, -- which case of its kind it is; may change between releases
    -- its evidence as a JSON object, such as {"line": "train.py:41"}; may change likewise
    (SELECT json_group_object(name, coalesce(text, number)) FROM derived_run_figures
     WHERE id BETWEEN r.id << 32 AND (r.id << 32) + 0xffffffff
       AND finding = f.id & 0xffffffff AND coalesce(text, number) IS NOT NULL) AS figures
FROM fact_runs r
JOIN derived_run_findings f ON f.id BETWEEN r.id << 32 AND (r.id << 32) + 0xffffffff;

-- One row per failed request, or run of them with nothing allocated between, from traces and logs.
CREATE VIEW ooms AS SELECT
    r.name AS run, -- the run's name
    o.process, -- whose allocator
    o.rank, -- if the job is distributed
    o.device, -- the CUDA ordinal
    o.step, -- if a trace shows it
    o.time_us, -- Unix microseconds
    o.request_bytes, -- what was asked for
    o.allocated_bytes, -- torch.cuda.memory_allocated() then
    o.reserved_bytes, -- torch.cuda.memory_reserved() then
    o.free_bytes, -- what the driver had free
    o.capacity_bytes, -- the GPU's size
    o.fatal, -- 1 if the job died of it, 0 if it went on, null if nothing shows which
    o.cause, -- live, fragmentation or outside; null if the figures show none
    o.limit_bytes, -- the most that the allocator could have had
    o.largest_free_bytes, -- the largest cached block, at a trace's last OOM
    o.repeats, -- how many failures the row stands for
    o.event, -- its position in the trace
    o.line -- the user's line that asked
FROM fact_runs r
JOIN derived_run_ooms o ON o.id BETWEEN r.id << 32 AND (r.id << 32) + 0xffffffff;

-- One row per step and device in the logs that record keeps of a whole job.
CREATE VIEW step_log AS SELECT
    r.name AS run, -- the run's name
    p.pid, -- of the process
    p.device, -- its CUDA ordinal
    CASE p.kind WHEN 0 THEN 'step' ELSE 'call' END AS kind, -- an optimizer's step, or a model's call outside one
    p.number, -- within its kind, from 1
    p.time_us, -- of its end, since the Unix epoch
    p.allocated_bytes, -- at its end
    p.reserved_bytes, -- likewise
    p.peak_allocated_bytes, -- the highest so far
    p.peak_reserved_bytes, -- likewise
    p.inputs -- the shapes of its first inputs
FROM fact_runs r
JOIN fact_sources s ON s.run_id = r.id
JOIN fact_steps p ON p.id BETWEEN s.id << 32 AND (s.id << 32) + 0xffffffff;
