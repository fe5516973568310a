/* The readers of the manifest and the CUPTI dump that `record` writes. */
#include <string.h>

#include "base/text.h"
#include "support.h"

#define MANIFEST "runs/recorded/manifest-node1-612.jsonl.zst"
#define DUMP "runs/recorded/cupti-node1-617.log.zst"
#define UUID "GPU-5e1f0c2a-7b3d-4c69-9a10-d2e84f6b7c31"
#define MANIFEST_HEAD "{\"gpumem_manifest\":1,\"event\":\"start\",\"host\":\"a\",\"pid\":5}\n"
#define DUMP_HEAD "gpumem-cupti-dump 1\nprocess 7 130001 a\n"
#define ALLOCATION "alloc 1000 0 1 3 4096 512 1 - 0 0 - - - -\n"

static const struct source *import_text(const char *text)
{
    struct error err;
    const struct recording *recording = import_bytes(text, strlen(text), NULL, &err);

    if (!recording)
        fail_msg("%s", err.message);
    return &recording->source;
}

/* Every value of the key, separated by spaces. */
static const char *stated(const struct source *source, int64_t pid, int64_t device, const char *key)
{
    const char *values = "";

    VEC_EACH (const struct property, property, &source->log.properties)
        if (property->pid == pid && property->device == device && same_string(property->key, key))
            values = formatted("%s%s%s", values, *values ? " " : "", property->value);
    return values;
}

static void a_real_manifest_ties_files_to_host_and_process(void **state)
{
    const struct source *source = &import_file(fixture(MANIFEST))->source;

    (void)state;
    assert_string_equal(source->kind, "manifest");
    assert_int_equal(source->damaged_records, 0);
    assert_string_equal(stated(source, NO_VALUE, NO_VALUE, "file"),
                        "gpu-node1-612.csv apps-node1-612.csv");
    assert_string_equal(stated(source, NO_VALUE, NO_VALUE, "utc_offset_s"), "0");
    assert_string_equal(stated(source, NO_VALUE, NO_VALUE, "driver_version"), "580.178.04");
    assert_string_equal(stated(source, 617, NO_VALUE, "file"),
                        "cupti-node1-617.log snapshot-node1-617.pickle");
    assert_string_equal(stated(source, 617, 0, "peak_allocated_bytes"), "236032512");
    assert_int_equal(source->log.gpus.count, 1);
    const struct logged_gpu *gpu = source->log.gpus.items;
    assert_string_equal(gpu->uuid, UUID);
    assert_string_equal(gpu->host, "node1");
    assert_int_equal(gpu->pid, 617);
    assert_int_equal(gpu->device, 0);
    assert_int_equal(gpu->total_bytes, 150109880320);
}

static void a_later_line_wins_and_a_damaged_one_is_counted(void **state)
{
    const struct source *source =
        import_text(MANIFEST_HEAD "{\"event\":\"process\",\"host\":\"a\",\"pid\":7,\"rank\":0}\n"
                                  "{\"event\":\"process\",\"host\":\"a\",\"pid\":8,\"rank\":1e99}\n"
                                  "\n[1]\n{\"event\":\"of a later release\",\"host\":\"a\"}\n"
                                  "{\"event\":\"snapshot\",\"host\":\"a\",\"pid\":7,\"rank\":3}\n"
                                  "{\"event\":\"snapshot\",\"host\":\"a\",\"pid\":7,\"rank\":1");

    (void)state;
    assert_string_equal(stated(source, 7, NO_VALUE, "rank"), "3");
    assert_string_equal(stated(source, 8, NO_VALUE, "rank"), "");
    assert_int_equal(source->damaged_records, 2);
}

static void a_real_dump_has_its_records(void **state)
{
    const struct source *source = &import_file(fixture(DUMP))->source;
    const struct cuda_event *first = source->log.cuda_events.items;

    (void)state;
    assert_string_equal(source->kind, "cupti");
    assert_null(source->note);
    assert_int_equal(source->damaged_records, 0);
    assert_int_equal(source->log.cuda_events.count, 834);
    assert_int_equal(first->time.clock, STAMP_EPOCH);
    assert_int_equal(first->time.ns, 1798205219165431804);
    assert_int_equal(first->operation, CUDA_ALLOCATE);
    assert_int_equal(first->memory_kind, CUDA_MEMORY_DEVICE);
    assert_int_equal(first->pid, 617);
    assert_int_equal(first->address, 139939471687680);
    assert_int_equal(first->size_bytes, 16 * MIB);
    assert_string_equal(source->log.gpus.items[0].uuid, UUID);
    assert_string_equal(source->log.gpus.items[0].name, "NVIDIA H200");
}

static void a_block_of_a_pool_has_the_pools_size(void **state)
{
    const struct source *source = import_text(
        DUMP_HEAD "pool_created 1 0 2 - - - - - - 1 8192 2048 0 18446744073709551615\r\n"
                  "free 2 0 3 3 8192 512 1 7 1 1 8192 4096 1024 0\r\n");
    const struct cuda_event *events = source->log.cuda_events.items;

    (void)state;
    assert_int_equal(events[0].operation, CUDA_POOL_CREATED);
    assert_int_equal(events[0].address, 8192);
    assert_int_equal(events[0].size_bytes, 2048);
    assert_int_equal(events[0].pool_threshold_bytes, INT64_MAX);
    assert_int_equal(events[1].operation, CUDA_RELEASE);
    assert_int_equal(events[1].stream, 7);
    assert_int_equal(events[1].pool_type, CUDA_POOL_LOCAL);
    assert_int_equal(events[1].pool_size_bytes, 4096);
    assert_int_equal(events[1].pool_used_bytes, 1024);
}

static void what_a_dump_lacks_is_noted(void **state)
{
    const struct source *source =
        import_text(DUMP_HEAD ALLOCATION "alloc 1 0 1 3 4096 -512 1 - 0 0 - - - -\n"
                                         "alloc 1 0 1 3 4096 99999999999999999 1 - 0 0 - - - -\n"
                                         "alloc 1 0 1 3 4096 512\n"
                                         "dropped 12\nend 2000 profiler\n");

    (void)state;
    assert_int_equal(source->log.cuda_events.count, 1);
    assert_int_equal(source->damaged_records, 3);
    assert_contains(source->note, "dropped 12");
    assert_contains(source->note, "torch.profiler");
    assert_string_equal(stated(source, 7, NO_VALUE, "cupti_ended_ns"), "2000");
}

static void a_later_version_is_refused(void **state)
{
    static const char *const files[] = {"gpumem-cupti-dump 2\n" ALLOCATION,
                                        "{\"gpumem_manifest\":2}\n"};
    struct error err;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        assert_null(import_bytes(files[i], strlen(files[i]), NULL, &err));
        assert_contains(err.message, "version 2");
    }
}

static void any_cut_of_a_dump_keeps_its_whole_records(void **state)
{
    const char *text = read_file(fixture(DUMP), NULL);
    size_t lines = 0;
    struct error err;

    (void)state;
    for (size_t cut = 0; cut < 800; lines += text[cut++] == '\n') {
        const struct recording *recording = import_bytes(text, cut, NULL, &err);

        assert_int_equal(recording ? recording->source.log.cuda_events.count : 0,
                         lines > 3 ? lines - 3 : 0);
    }
}

static void a_real_recording_fills_the_ledger(void **state)
{
    static const char *const items[] = {"gpu_used", "process", "reserved",        "cached",
                                        "foreign",  "context", "other_processes", "unlisted"};
    const cJSON *summary = tool_json("summary", fixture("runs/recorded"));
    const cJSON *allocator = row_at(summary, "allocators", 0);

    (void)state;
    /* What the job itself printed of max_memory_allocated() and max_memory_reserved(). */
    assert_int_equal(cell_integer(allocator, "peak_allocated_bytes"), 236032512);
    assert_int_equal(cell_integer(allocator, "peak_reserved_bytes"), 245366784);
    for (size_t i = 0; i < COUNT_OF(items); i++)
        assert_true(known(cell_integer(row_where(summary, "ledger", "item", items[i]), "bytes")));
    for (int i = 0; i < row_count(summary, "sources"); i++)
        assert_string_equal(cell_text(row_at(summary, "sources", i), "status"), "read");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_real_manifest_ties_files_to_host_and_process),
        scratch_test(a_later_line_wins_and_a_damaged_one_is_counted),
        scratch_test(a_real_dump_has_its_records),
        scratch_test(a_block_of_a_pool_has_the_pools_size),
        scratch_test(what_a_dump_lacks_is_noted),
        scratch_test(a_later_version_is_refused),
        scratch_test(any_cut_of_a_dump_keeps_its_whole_records),
        scratch_test(a_real_recording_fills_the_ledger),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
