/* Every option of every command. --help prints these rows, and the shell's completion reads the
 * choices (a|b|c) from there. */
#include "cli/options.h"

#define FIELD(name) .field = offsetof(struct options, name)

const struct option option_table[] = {
    {"help", NULL, parse_flag, FIELD(help), "show this", .letter = 'h'},

    {"output", "DIR", parse_text, FIELD(record.folder), "the folder to record into", .letter = 'o',
     .only_for = "record"},
    {"steps", "N", parse_count, FIELD(record.steps),
     "end the recording after N optimizer steps; the job runs on", .least = 1},
    {"context", "none|state|alloc|all", parse_choice, FIELD(record.context),
     "which events get a stack (default: alloc)", .fallback = "alloc"},
    {"stacks", "python|all", parse_choice, FIELD(record.stacks),
     "all adds C++ frames (default: python)", .fallback = "python"},
    {"names", "on|off", parse_choice, FIELD(record.names),
     "name modules, tensors and source lines (default: on)", .fallback = "on"},
    {"max-entries", "N", parse_count, FIELD(record.max_entries),
     "keep the last N events of each device", .least = 1, .fallback = "1000000"},
    {"dump-signal", "SIGNAL", parse_signal, FIELD(record.dump_signal),
     "also dump a snapshot at this signal, such as USR1"},
    {"interval", "MS", parse_interval, FIELD(record.interval_ms),
     "milliseconds between nvidia-smi's readings (default: 100, and 1000 after five minutes)",
     .least = 10, .most = 3600000},

    {"format", "FORMAT", parse_text, FIELD(format), NULL /* the command has the list */},
    {"output", "FILE", parse_text, FIELD(output), "write to a file, whose ending picks the format",
     .letter = 'o'},
    {"table", "NAME", parse_text, FIELD(table), "write only this table of the result"},
    {"units", "UNIT", parse_unit, FIELD(unit),
     "B|KiB|MiB|GiB|TiB|kB|MB|GB|TB; JSON and CSV are always in bytes"},
    {"caption", "TEXT", parse_text, FIELD(caption), "the title of the first table"},
    {"label", "KEY", parse_label, FIELD(label), "its \\label in LaTeX, such as tab:memory"},
    {"no-notes", NULL, parse_flag, FIELD(no_notes),
     "leave out the notes; in LaTeX, all but the tables"},
    {"row-names", "NAME,...", parse_row_names, FIELD(row_names),
     "what to call the runs, in their order"},

    {"db", "FILE", parse_text, FIELD(db), "the store (default: $GPUMEM_DB, else gpumem.db)"},
    {"name", "NAME", parse_run_name, FIELD(name), "make one run of all the paths, with this name"},
    {"tag", "KEY=VALUE", parse_tag, FIELD(ingest.tags),
     "label the runs, as in commit=1a2b3c, for trend; may be repeated"},
    {"replace", NULL, parse_flag, FIELD(ingest.replace), "overwrite a stored run of the same name"},
    {"smi-columns", "NAME,...", parse_text, FIELD(ingest.smi_columns),
     "the columns of nvidia-smi CSV files that have no header"},
    {"skip-damaged", NULL, parse_flag, FIELD(ingest.skip_damaged),
     "go on without damaged files, and list them"},
    {"jobs", "N", parse_count, FIELD(ingest.jobs),
     "files to read at once (default: the cores, up to 8)", .letter = 'j', .least = 1, .most = 256},
    {"utc-offset", "[FILE=]ZONE", parse_override, FIELD(ingest.overrides.utc_offset),
     "the zone of logs in local time, such as +05:30"},
    {"clock-shift", "[FILE=]SECONDS", parse_override, FIELD(ingest.overrides.clock_shift),
     "seconds to add to a log's times; none leaves it unjoined"},
    {"gpu-map", "WHO=GPU", parse_override, FIELD(ingest.overrides.gpu_map),
     "which GPU a device is, such as cuda:0=2 or rank3=GPU-9ab8"},
    {"pid-map", "[WHO=]PID", parse_override, FIELD(ingest.overrides.pid_map),
     "which of nvidia-smi's processes a snapshot is: rank0=4242"},

    {"at", "MOMENT", parse_moment, FIELD(request.selection.at),
     "step:N tests that step's peak alone; -1 is the last", .only_for = "check"},
    {"at", "MOMENT", parse_moment, FIELD(request.selection.at),
     "peak|peak:allocated|peak:reserved|peak:gpu_used|end|oom, step:N, event:N or "
     "time:SECONDS (default: peak)"},
    {"rank", "N", parse_ordinal, FIELD(request.selection.rank), "only this rank (default: all)",
     .only_for = "check"},
    {"rank", "N", parse_ordinal, FIELD(request.selection.rank),
     "the rank (default: the first to die of an OOM, else the fullest)"},
    {"device", "N", parse_ordinal, FIELD(request.selection.device), "the process's CUDA device"},
    {"per-rank", NULL, parse_flag, FIELD(request.per_rank), "show every rank and device"},
    {"by", "DIM,...", parse_by, FIELD(request.by),
     "nest by "
     "category|module|pattern|layer|op|tensor|line|function|file|stack|phase|size|stream|pool|step|"
     "rule "
     "(default: category,line)"},
    {"depth", "N", parse_rows, FIELD(request.depth), "levels of modules to show, or all"},
    {"rows", "N", parse_rows, FIELD(request.rows),
     "rows to show before the rest is folded, or all"},
    {"points", "N", parse_count, FIELD(request.points), "thin to about N rows, keeping every peak",
     .least = 100, .most = 500000},
    {"fail-above", "GROWTH", parse_threshold, FIELD(request.fail_above),
     "exit 3 if memory grew by more, such as 5% or 200MiB"},
    /* A budget under 1 MiB has surely lost its unit. */
    {"max", "SIZE", parse_size, FIELD(request.max_bytes),
     "exit 3 if the peak is higher, such as 22GiB", .least = MIB},
    {"fail-on", "KIND,...", parse_kinds, FIELD(request.fail_on),
     "exit 3 at such a finding: oom|oom_survived|leak|spike|unused_graph|gradients_held|cache, or "
     "any "
     "other kind that summary gives"},
    {"metric", "METRIC", parse_metric, FIELD(request.metric),
     "the figure that counts: requested|allocated|reserved|process_used|gpu_used|cuda "
     "(default: allocated)"},
    {"conf", "SETTINGS", parse_conf, FIELD(request.confs),
     "a PYTORCH_CUDA_ALLOC_CONF to try; empty for the default allocator; may be repeated",
     .may_be_empty = true},
    {"with", "CHANGE,...", parse_recipe, FIELD(request.recipes),
     "changes to try together, such as checkpoint,optimizer=adam-8bit; may be repeated",
     .may_be_empty = true},
    {"gpus", "N", parse_count, FIELD(request.gpus), "the most GPUs to shard the model over",
     .least = 1, .most = 65536},
    {"sizes", "N,...", parse_sizes, FIELD(request.sizes),
     "each run's batch size, or a shape such as 64x96x96"},
    {"predict", "N,...", parse_sizes, FIELD(request.predict), "the sizes to predict"},
    /* Under the allocator's smallest segment, the unit was surely forgotten. */
    {"limit", "SIZE", parse_size, FIELD(request.limit_bytes),
     "the most that the allocator may reserve, such as 11GiB", .least = SMALL_SEGMENT_BYTES},
    {"gpu-memory", "SIZE", parse_size, FIELD(request.gpu_memory_bytes),
     "the card's memory, less the context and foreign memory", .least = SMALL_SEGMENT_BYTES},

    /* Last, as these read files, and --columns may name a category that --rules makes. */
    {"rules", "FILE", parse_rules, FIELD(rules), "your own rules for categories"},
    {"columns", "NAME,...", parse_columns, FIELD(request.columns),
     "the categories to show, and peaks such as peak_reserved"},
    {"against", "FILE", parse_against, FIELD(published),
     "a CSV of published figures, to set beside the measured ones"},
    {0},
};
