/* Whatever the bytes, a result or an error: most telling under ASan and UBSan. */
#include <glob.h>
#include <string.h>

#include "base/text.h"
#include "support.h"
#include "targets.h"

enum { ROUNDS = 60, MOST_EDITS = 4 };

static const struct {
    const char *target, *path;
} samples[] = {
    {"pickle", "fixtures/runs/mlp/snapshot.pickle.zst"},
    {"json", "tests/fuzz/seeds/snapshot.json"},
    {"json", "tests/fuzz/seeds/snapshot-names.json"},
    {"profiler", "tests/fuzz/seeds/trace.json"},
    {"profiler", "tests/fuzz/seeds/timeline.json"},
    {"profiler", "tests/fuzz/seeds/timeline-raw.json"},
    {"text", "fixtures/runs/cupy-async-pool/cupti.log.zst"},
    {"text", "fixtures/runs/mlp/gpu.csv.zst"},
    {"text", "fixtures/runs/mlp/apps.csv.zst"},
    {"text", "fixtures/runs/dcgan/dmon.log.zst"},
    {"text", "fixtures/runs/dcgan/pmon.log.zst"},
    {"text", "fixtures/runs/dcgan/smi.txt.zst"},
    {"text", "fixtures/runs/dcgan/smi-memory.txt.zst"},
    {"text", "fixtures/runs/resnet50-oom/train.log.zst"},
    {"text", "tests/fuzz/seeds/cupti-dialects.txt"},
    {"text", "tests/fuzz/seeds/oom-wordings.txt"},
    {"xml", "tests/fuzz/seeds/smi.xml"},
    {"run", "fixtures/runs/mlp-nsys/nsys.sqlite.zst"},
    {"recorder", "tests/fuzz/seeds/recorder-dump.txt"},
    {"recorder", "tests/fuzz/seeds/recorder-manifest.jsonl"},
    {"recorder", "tests/fuzz/seeds/recorder-steps.txt"},
    {"rules", "tests/fuzz/seeds/rules.txt"},
    {"published", "fixtures/lomo-table1.csv"},
};

/* Each is named TARGET-FAULT. */
static void what_fuzzing_found_stays_fixed(void **state)
{
    glob_t found;

    (void)state;
    assert_int_equal(glob(source_path("tests/fuzz/found/*"), 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *name = path_base(found.gl_pathv[i]);
        const struct fuzz_target *target =
            fuzz_target_named(formatted("%.*s", (int)strcspn(name, "-"), name));
        size_t length;
        const char *bytes = read_file(found.gl_pathv[i], &length);

        assert_non_null(target);
        print_message("%s\n", name);
        target->run(bytes, length);
    }
    globfree(&found);
}

static void any_cut_gives_a_result_or_an_error(void **state)
{
    uint64_t seed = 1;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        const struct fuzz_target *target = fuzz_target_named(samples[i].target);
        size_t length;
        const char *bytes = read_file(source_path(samples[i].path), &length);

        if (!target->run(bytes, length))
            fail_msg("%s is refused whole", samples[i].path);
        for (int round = 0; round < ROUNDS; round++) {
            bool accepted = target->run(bytes, random_below(&seed, length - 1));
            /* A log is of use as far as it goes, but a part of a snapshot never is. */
            if (same_string(target->name, "pickle") || same_string(target->name, "json"))
                assert_false(accepted);
        }
    }
}

/* Another digit leaves the syntax whole, so the change reaches the analysis. */
static void edit(char *bytes, size_t length, uint64_t *seed)
{
    size_t at = random_below(seed, length), from = random_below(seed, length);

    switch (random_below(seed, 3)) {
    case 0:
        bytes[at] = (char)random_below(seed, 256);
        break;
    case 1:
        memmove(bytes + at, bytes + from,
                random_below(seed, 64) % (length - (at > from ? at : from)));
        break;
    default:
        while (at < length - 1 && (bytes[at] < '0' || bytes[at] > '9'))
            at++;
        bytes[at] = (char)('0' + random_below(seed, 10));
    }
}

static void any_mutation_gives_a_result_or_an_error(void **state)
{
    uint64_t seed = 2;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        size_t length;
        const char *original = read_file(source_path(samples[i].path), &length);
        char *bytes = xcalloc(length, 1);
        int accepted = 0;

        for (int round = 0; round < ROUNDS; round++) {
            memcpy(bytes, original, length);
            for (int edits = 0; edits <= round % MOST_EDITS; edits++)
                edit(bytes, length, &seed);
            accepted += fuzz_target_named(samples[i].target)->run(bytes, length);
        }
        free(bytes);
        if (!accepted)
            fail_msg("no mutation of %s got past its reader", samples[i].path);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(what_fuzzing_found_stays_fixed),
        scratch_test(any_cut_gives_a_result_or_an_error),
        scratch_test(any_mutation_gives_a_result_or_an_error),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
