/* The snapshot readers. Python, the format's own writer, makes the other encodings. */
#include <string.h>
#include <unistd.h>

#include "analysis/derive.h"
#include "base/text.h"
#include "support.h"

/* Runs `code` with the mlp fixture loaded as `s`. */
static void with_python(const char *code)
{
    copy_file(fixture("runs/mlp/snapshot.pickle.zst"), "in.pickle");
    const char *script = formatted("import json, pickle, gzip, copy, os\n"
                                   "s = pickle.load(open('in.pickle', 'rb'))\n"
                                   "def save(data): open('out', 'wb').write(data)\n%s",
                                   code);
    succeeded(run_program(NULL, (const char *const[]){"python3", "-c", script, NULL}));
}

static void assert_same_stack(const struct trace *a, uint32_t in_a, const struct trace *b,
                              uint32_t in_b)
{
    struct stack one = stacks_get(&a->snapshot->stacks, in_a),
                 other = stacks_get(&b->snapshot->stacks, in_b);

    assert_int_equal(one.depth, other.depth);
    for (size_t i = 0; i < one.depth; i++) {
        const struct frame *x = stacks_frame(&a->snapshot->stacks, one.frames[i]);
        const struct frame *y = stacks_frame(&b->snapshot->stacks, other.frames[i]);
        assert_string_equal(x->file, y->file);
        assert_string_equal(x->function, y->function);
        assert_int_equal(x->line, y->line);
    }
}

static void assert_same_events(const struct trace *a, const struct trace *b)
{
    assert_int_equal(a->event_count, b->event_count);
    for (size_t event = 0; event < a->events.count; event++) {
        struct trace_entry x = trace_entry_at(a, event), y = trace_entry_at(b, event);
        assert_true(x.action == y.action && x.address == y.address &&
                    x.size_bytes == y.size_bytes && x.time_us == y.time_us &&
                    x.stream == y.stream && x.pool == y.pool);
        assert_same_stack(a, x.stack, b, y.stack);
    }
}

static void every_encoding_gives_the_same_trace(void **state)
{
    static const char *const writers[] = {
        "save(pickle.dumps(s, 2))",
        "save(pickle.dumps(s, 3))",
        "save(pickle.dumps(s, 5))",
        "save(pickle._dumps(s, 4))",
        "save(pickle.dumps(json.loads(json.dumps(s, sort_keys=True))))",
        "save(json.dumps(s).encode())",
        "save(json.dumps(s, indent='\\t', sort_keys=True).encode('utf-16'))",
        "save(gzip.compress(json.dumps(s).encode('utf-8-sig')))",
    };
    const struct snapshot *original =
        import_file(fixture("runs/mlp/snapshot.pickle.zst"))->snapshot;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(writers); i++) {
        with_python(writers[i]);
        const struct snapshot *read = import_file("out")->snapshot;
        assert_same_events(original->traces.items[0], read->traces.items[0]);
        assert_int_equal(read->traces.items[0]->annotations.count,
                         original->traces.items[0]->annotations.count);
        assert_int_equal(read->traces.items[0]->dumped_blocks.count,
                         original->traces.items[0]->dumped_blocks.count);
        assert_int_equal(read->settings.count, original->settings.count);
        assert_string_equal(snapshot_setting(read, "max_split_size"), "-1");
        assert_string_equal(snapshot_setting(read, "expandable_segments"), "False");
    }
}

/* Protocol 2 is never swept, so it says what the sweeps must find. */
static void entries_of_every_form_are_swept_as_they_are_read(void **state)
{
    static const char *const swept[] = {"p4", "json", "indented"};

    (void)state;
    with_python(
        "import random; random.seed(1); pick = random.choice\n"
        "old, new = s['device_traces'][0], []\n"
        "def number(bits): return random.getrandbits(pick(bits))\n"
        "for i in range(6000):\n"
        "    frames = pick(old)['frames']\n"
        "    e = dict(action=pick(['alloc', 'free_requested', 'free_completed']),\n"
        "             addr=number([8, 47, 47, 47, 64]), size=number([8, 16, 31, 31, 33]),\n"
        "             stream=pick([0, 0, 0, number([32, 56])]), time_us=i << pick([0, 39, 39]),\n"
        "             compile_context=''.join(pick([['N/', 'A']] * 30 + [['x', '\"']])),\n"
        "             frames=pick([frames, list(frames), frames[:1], []]))\n"
        "    if i > 3000: e['pool_id'] = (0, i % 3)\n"
        "    new.append(dict(sorted(e.items())) if i % 50 == 0 else e)\n"
        "s['device_traces'][0] = new + [dict(e) for e in new]\n"
        "save(pickle.dumps(s, 2)); open('p4', 'wb').write(pickle.dumps(s, 4))\n"
        "json.dump(s, open('json', 'w')); json.dump(s, open('indented', 'w'), indent=1)");
    const struct trace *read = import_file("out")->snapshot->traces.items[0];
    assert_int_equal(read->event_count, 12000);
    for (size_t i = 0; i < COUNT_OF(swept); i++) {
        const struct trace *trace = import_file(swept[i])->snapshot->traces.items[0];
        assert_same_events(read, trace);
        assert_int_equal(trace->notes.count, read->notes.count);
    }
}

static void a_trace_belongs_to_the_device_of_its_position(void **state)
{
    (void)state;
    with_python(
        "t, none = s['device_traces'][0], []\n"
        "s['device_traces'] = [none, t, none, t, list(t), [dict(action='snapshot', size=0)]]\n"
        "s['segments'] = [dict(g, device=d) for d in (1, 3, 4) for g in s['segments']]\n"
        "save(pickle.dumps(s))");
    const struct snapshot *snapshot = import_file("out")->snapshot;
    assert_int_equal(snapshot->traces.count, 3);
    assert_int_equal(snapshot->traces.items[0]->device, 1);
    assert_int_equal(snapshot->traces.items[1]->device, 3);
    assert_int_equal(snapshot->traces.items[2]->device, 4);
    assert_same_events(snapshot->traces.items[0], snapshot->traces.items[1]);
    assert_same_events(snapshot->traces.items[0], snapshot->traces.items[2]);
}

static struct trace *trace_of(const char *json)
{
    write_file("snapshot.json", json);
    struct trace *trace = import_file("snapshot.json")->snapshot->traces.items[0];
    derive_trace(trace, NULL);
    return trace;
}

static void the_oldest_layout_is_a_bare_list_with_histories(void **state)
{
    struct trace *trace =
        trace_of("[{\"device\": 1, \"address\": 4096, \"total_size\": 2097152, \"segment_type\": "
                 "\"small\", \"blocks\": ["
                 "{\"size\": 1024, \"state\": \"inactive\", \"history\": [{\"addr\": 4096, "
                 "\"real_size\": 9}]},"
                 "{\"size\": 512, \"state\": \"active_allocated\", \"history\": [{\"addr\": 5120, "
                 "\"real_size\": 40,"
                 " \"frames\": [{\"filename\": \"a.py\", \"line\": 3, \"name\": \"f[0]\"}]}]},"
                 "{\"size\": 2048, \"state\": \"active_awaiting_free\"}]}]");
    struct counters end = trace->digest.moments[MOMENT_END].bytes;

    (void)state;
    assert_int_equal(trace->device, 1);
    assert_int_equal(trace->digest.history, HISTORY_NONE);
    assert_int_equal(trace->digest.peak.allocated, NO_VALUE);
    assert_int_equal(trace->blocks.items[0].address, 5120);
    assert_int_equal(stacks_get(&trace->snapshot->stacks, trace->blocks.items[0].stack).depth, 1);
    assert_memory_equal(&end, &((struct counters){2088, 512, 2560, 2 * MIB}), sizeof end);
}

static void the_newest_layout_keeps_pools_notes_and_high_addresses(void **state)
{
    struct trace *trace = trace_of(
        "{\"device_traces\": [[{\"action\": \"alloc\", \"addr\": 18374686479671623681, \"size\": 8,"
        " \"pool_id\": [0, 7], \"user_metadata\": \"layer \\u00e9\", \"compile_context\": \"N/A\", "
        "\"new\": {}},"
        "{\"action\": \"annotate\", \"addr\": 1}]], \"segments\": []}");

    (void)state;
    assert_int_equal(trace->blocks.items[0].address, 0xff00000000000001U);
    assert_int_equal(trace->pools.items[trace->blocks.items[0].pool].second, 7);
    assert_int_equal(trace->notes.count, 2);
    assert_string_equal(trace->notes.items[0].value, "layer \xc3\xa9");
    assert_string_equal(trace->notes.items[1].value, "annotate");
    assert_non_null(trace->digest.contradiction);
}

static void assert_refused(const char *bytes, size_t length, enum error_kind kind, const char *why)
{
    struct error err;

    if (import_bytes(bytes, length, NULL, &err))
        fail_msg("accepted; wanted: %s", why);
    assert_contains(err.message, why);
    assert_int_equal(err.kind, kind);
}

static void a_pickle_that_would_run_code_is_refused(void **state)
{
    (void)state;
    for (int protocol = 2; protocol <= 5; protocol++) {
        size_t length;
        with_python(formatted("class Trap:\n    def __reduce__(self): return os.mkdir, ('ran',)\n"
                              "s['segments'].append(Trap())\nsave(pickle.dumps(s, %d))",
                              protocol));
        const char *bytes = read_file("out", &length);
        assert_refused(bytes, length, ERROR_FAILURE, "imports or calls");
        assert_int_not_equal(access("ran", F_OK), 0);
    }
}

static void every_cut_of_a_snapshot_is_refused_with_its_place(void **state)
{
    size_t length;
    const char *pickle = read_file(fixture("runs/linear/snapshot.pickle.zst"), &length);

    (void)state;
    for (size_t cut = 30; cut < length; cut += 7)
        assert_refused(pickle, cut, ERROR_FAILURE,
                       formatted("at byte %zu: the pickle ends early", cut));
    with_python("save(json.dumps(s).encode())");
    const char *json = read_file("out", &length);
    for (size_t cut = 100; cut < length; cut += 1499)
        assert_refused(json, cut, ERROR_FAILURE, "ends early");
}

static void nonsense_names_the_record(void **state)
{
    static const char *const cases[][2] = {
        {"s['device_traces'][0][5]['size'] = -1", "entry 5 of device 0's trace: 'size'"},
        {"del s['device_traces'][0][2]['addr']", "entry 2 of device 0's trace: 'addr'"},
        {"s['segments'][1]['blocks'][0]['state'] = 'gone'",
         "segment 1: a block has the unknown state 'gone'"},
        {"s['device_traces'][0][1]['frames'] *= 9999", "deeper than the limit"},
        {"s['segments'][0]['address'] = 1 << 70", "'address'"},
        {"s = {'wrapped': s}", "no list of 'segments'"},
    };
    size_t length;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        with_python(formatted("%s\nsave(json.dumps(s).encode())", cases[i][0]));
        const char *bytes = read_file("out", &length);
        assert_refused(bytes, length, ERROR_FAILURE, cases[i][1]);
    }
}

static void other_pickles_and_empty_snapshots_are_no_recordings(void **state)
{
    static const char *const cases[][2] = {
        {"{'epoch': 3}", "not a PyTorch memory snapshot"},
        {"{'segments': [{'text': 'word ' * 99, 'audio': range(3)}]}", "imports or calls"},
        {"{'segments': [], 'device_traces': [[]]}", "had not used a GPU"},
    };
    size_t length;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        with_python(formatted("save(pickle.dumps(%s))", cases[i][0]));
        const char *bytes = read_file("out", &length);
        assert_refused(bytes, length, ERROR_NOT_RECORDING, cases[i][1]);
    }
}

static void a_small_pickle_that_repeats_itself_without_end_is_refused(void **state)
{
    static const char *const bombs[] = {
        "note = 'x' * 1000000; s['device_traces'] = [[dict(action='oom', note=note) for _ in "
        "range(999)]]",
        "s['device_traces'] = [s['device_traces'][0] * 100] * 999",
        "g = s['segments'][0]; g['blocks'] = g['blocks'][:1] * 9999; s['segments'] = [g] * 9999",
        "s['external_annotations'] = [dict(name='x' * 1000000, time_us=1)] * 9999",
    };
    size_t length;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(bombs); i++) {
        with_python(formatted("%s\nsave(pickle.dumps(s))", bombs[i]));
        const char *bytes = read_file("out", &length);
        assert_refused(bytes, length, ERROR_FAILURE, "expands more than 100 times");
    }
}

static void deep_nesting_is_refused(void **state)
{
    struct text json = {0}, pickle = {0};

    (void)state;
    text_puts(&json, "{\"segments\":");
    text_puts(&pickle, "\x80\x04\x8c\x0d"
                       "device_traces");
    for (int i = 0; i < 100000; i++) {
        text_puts(&json, "[");
        text_puts(&pickle, "](");
    }
    assert_refused(json.bytes, json.length, ERROR_FAILURE, "nested more than 200");
    assert_refused(pickle.bytes, pickle.length, ERROR_FAILURE, "nested more than 200");
    /* Lists that are put into each other one by one never have many marks open. */
    text_clear(&pickle);
    text_puts(&pickle, "\x80\x04\x8c\x0d"
                       "device_traces");
    for (int i = 0; i < 600; i++)
        text_puts(&pickle, i < 300 ? "]" : "a");
    assert_refused(pickle.bytes, pickle.length, ERROR_FAILURE, "nested more than 200");
    text_release(&json);
    text_release(&pickle);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_encoding_gives_the_same_trace),
        scratch_test(entries_of_every_form_are_swept_as_they_are_read),
        scratch_test(a_trace_belongs_to_the_device_of_its_position),
        scratch_test(the_oldest_layout_is_a_bare_list_with_histories),
        scratch_test(the_newest_layout_keeps_pools_notes_and_high_addresses),
        scratch_test(a_pickle_that_would_run_code_is_refused),
        scratch_test(every_cut_of_a_snapshot_is_refused_with_its_place),
        scratch_test(nonsense_names_the_record),
        scratch_test(other_pickles_and_empty_snapshots_are_no_recordings),
        scratch_test(a_small_pickle_that_repeats_itself_without_end_is_refused),
        scratch_test(deep_nesting_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
