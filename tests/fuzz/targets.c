#include "targets.h"

#include <stdio.h>
#include <string.h>

#include "analysis/derive.h"
#include "analysis/ledger/ledger.h"
#include "base/text.h"
#include "import/import.h"
#include "import/user_files.h"
#include "render/render.h"
#include "report/reports.h"

enum { MAX_FILES = 8 };

/* Leaves out the analysis and the reports, which take a hundred times as long as a reader. As a
 * constant it keeps them out of the program, where libFuzzer would scan their counters each time.
 */
#ifndef ONLY_PARSE
#define ONLY_PARSE 0
#endif

static bool is_result(int rc, const struct error *err)
{
    if (rc != 0 && (rc != -1 || !*err->message))
        abort();
    return rc == 0;
}

/* With an importer, bytes that it does not recognise go no further, which keeps a fuzzer on it. */
static int import_with(const struct importer *importer, struct stream *stream,
                       struct recording *out, struct error *err)
{
    const struct import_options options = {0};

    if (!importer)
        return import_stream(stream, &options, out, err);
    stream_decode_text(stream);
    size_t length = stream_fill(stream, IMPORT_HEAD_BYTES);
    if (!length || !importer->recognises((const char *)stream->cursor, length))
        return error_not_recording(err, "another format");
    int rc = importer->read(stream, &options, out, err);
    return stream_check(stream, err) < 0 ? -1 : rc;
}

static bool add_file(struct run *run, const struct importer *importer, const void *bytes,
                     size_t length)
{
    struct recording recording = {0};
    struct error err = {0};
    struct stream stream;
    char name[32];

    snprintf(name, sizeof name, "file%zu", run->sources.count);
    source_init(&recording.source, name);
    stream_open_memory(&stream, bytes, length);
    bool accepted = is_result(import_with(importer, &stream, &recording, &err), &err);
    stream_close(&stream);
    if (!accepted) {
        recording_release(&recording);
        return false;
    }
    recording.source.id = (int64_t)run->sources.count + 1;
    if (recording.snapshot) {
        struct snapshot *snapshot = recording.snapshot;
        snapshot->id = recording.source.snapshot_id = recording.source.id;
        snapshot->file = intern_string(&snapshot->strings, name);
        for (size_t i = 0; !ONLY_PARSE && i < snapshot->traces.count; i++)
            derive_trace(snapshot->traces.items[i], NULL);
        VEC_PUSH(&run->snapshots, snapshot);
    }
    VEC_PUSH(&run->sources, recording.source);
    return true;
}

static void print_to_nowhere(const struct result *result)
{
    const struct render_options options = {.width = 100};
    struct error err = {0};
    FILE *nowhere = memory_check(fopen("/dev/null", "w"));

    is_result(render_text(result, &options, nowhere, &err), &err);
    fclose(nowhere);
}

/* Every history is in memory, so the reports never ask for the store. */
static void report_on(struct subject *subject, struct request request)
{
    static report_builder *const builders[] = {report_summary, report_timeline, report_table,
                                               report_top,     report_modules,  report_whatif,
                                               report_plan};
    const struct selection all = {.rank = NO_VALUE, .device = NO_VALUE};

    request.subjects = &subject;
    request.subject_count = 1;
    request.selection = request.second_selection = all;
    for (size_t i = 0; i < COUNT_OF(builders); i++) {
        struct result result = {.command = "fuzzed"};
        struct error err = {0};

        if (is_result(builders[i](&request, &result, &err), &err))
            print_to_nowhere(&result);
        result_release(&result);
    }
}

/* Releases the subject. */
static bool analyse(struct subject *subject, struct request request)
{
    bool has_files = subject->run.sources.count;
    struct error err = {0};

    subject->run.name = "fuzzed";
    if (has_files && !ONLY_PARSE &&
        is_result(align_run(&subject->run, &subject->alignment, &err), &err)) {
        ledger_fill_allocators(&subject->alignment);
        report_on(subject, request);
    }
    alignment_release(&subject->alignment);
    run_release(&subject->run);
    return has_files;
}

/* Through the first of two importers that accepts it; the second may be NULL. */
static bool one_file(const struct importer *first, const struct importer *second, const void *bytes,
                     size_t length)
{
    struct subject subject = {0};

    if (!add_file(&subject.run, first, bytes, length) && second)
        add_file(&subject.run, second, bytes, length);
    return analyse(&subject, (struct request){0});
}

static bool fuzz_pickle(const void *bytes, size_t length)
{
    return one_file(&snapshot_pickle_importer, NULL, bytes, length);
}

static bool fuzz_json(const void *bytes, size_t length)
{
    return one_file(&snapshot_json_importer, NULL, bytes, length);
}

static bool fuzz_profiler(const void *bytes, size_t length)
{
    return one_file(&chrome_trace_importer, &memory_timeline_importer, bytes, length);
}

static bool fuzz_text(const void *bytes, size_t length)
{
    return one_file(&text_log_importer, NULL, bytes, length);
}

static bool fuzz_xml(const void *bytes, size_t length)
{
    return one_file(&smi_xml_importer, NULL, bytes, length);
}

static bool fuzz_recorder(const void *bytes, size_t length)
{
    return one_file(&manifest_importer, &recorder_dump_importer, bytes, length) ||
           one_file(&step_log_importer, NULL, bytes, length);
}

/* The tables of names, in a snapshot that uses two of them. */
static bool fuzz_names(const void *bytes, size_t length)
{
    struct text snapshot = {0};

    text_puts(&snapshot, "{\"segments\":[],\"device_traces\":[[{\"action\":\"alloc\",\"addr\":512,"
                         "\"size\":400,\"gpumem_name\":1},{\"action\":\"alloc\",\"addr\":1024,"
                         "\"size\":80,\"gpumem_name\":2}]],\"gpumem_names\":");
    text_append(&snapshot, bytes, length);
    text_puts(&snapshot, "}");
    bool accepted = fuzz_json(snapshot.bytes, snapshot.length);
    text_release(&snapshot);
    return accepted;
}

/* A line for --with, a line for --conf, and a pickle to try them on, or else to search a recipe
 * for. */
static bool fuzz_plan(const void *bytes, size_t length)
{
    struct arena arena = {0};
    char *text = arena_strndup(&arena, bytes, length), *rest = text;
    const char *with = strsep(&rest, "\n"), *conf = rest ? strsep(&rest, "\n") : "";
    struct request request = {.limit_bytes = 64 * MIB, .gpus = 4};
    struct asked_conf asked = {.text = conf};
    struct subject subject = {0};
    struct error err = {0};
    struct recipe recipe;

    request.recipes.items = &recipe;
    request.recipes.count = is_result(recipe_parse(with, &recipe, &err), &err);
    request.confs.items = &asked;
    request.confs.count = is_result(conf_parse(conf, &asked.conf, &err), &err);
    if (rest && !ONLY_PARSE)
        add_file(&subject.run, &snapshot_pickle_importer, rest, length - (size_t)(rest - text));
    bool accepted = analyse(&subject, request);
    arena_release(&arena);
    return accepted;
}

/* Several files of any format, so that there is something to join. */
static bool fuzz_run(const void *bytes, size_t length)
{
    const char *start = bytes, *end = start + length;
    struct subject subject = {0};

    for (int count = 0; count < MAX_FILES; count++) {
        const char *gap =
            memmem(start, (size_t)(end - start), FUZZ_NEXT_FILE, strlen(FUZZ_NEXT_FILE));

        add_file(&subject.run, NULL, start, (size_t)((gap ? gap : end) - start));
        if (!gap)
            break;
        start = gap + strlen(FUZZ_NEXT_FILE);
    }
    return analyse(&subject, (struct request){0});
}

static bool fuzz_rules(const void *bytes, size_t length)
{
    struct user_rules rules = {0};
    struct error err = {0};
    struct stream stream;

    stream_open_memory(&stream, bytes, length);
    bool accepted = is_result(user_rules_read(&stream, &rules, &err), &err);
    stream_close(&stream);
    VEC_EACH (const struct user_rule, rule, &rules.rules)
        if (accepted &&
            (rule->category >= MAX_CATEGORIES || !*category_name(&rules, rule->category)))
            abort();
    user_rules_release(&rules);
    return accepted;
}

static bool fuzz_published(const void *bytes, size_t length)
{
    struct published published = {0};
    struct error err = {0};
    struct stream stream;

    stream_open_memory(&stream, bytes, length);
    bool accepted = is_result(published_read(&stream, &published, &err), &err);
    stream_close(&stream);
    VEC_EACH (const struct published_figure, figure, &published.figures)
        if (accepted && (figure->bytes < 0 || figure->bytes > MAX_SIZE_BYTES))
            abort();
    VEC_RELEASE(&published.figures);
    arena_release(&published.arena);
    return accepted;
}

const struct fuzz_target *fuzz_target_named(const char *name)
{
    static const struct fuzz_target targets[] = {
        {"pickle", fuzz_pickle}, {"json", fuzz_json},   {"profiler", fuzz_profiler},
        {"text", fuzz_text},     {"xml", fuzz_xml},     {"recorder", fuzz_recorder},
        {"run", fuzz_run},       {"rules", fuzz_rules}, {"published", fuzz_published},
        {"names", fuzz_names},   {"plan", fuzz_plan},
    };

    for (size_t i = 0; i < COUNT_OF(targets); i++)
        if (same_string(name, targets[i].name))
            return &targets[i];
    return NULL;
}
