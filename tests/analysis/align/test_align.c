/* Real runs, rearranged into what users have and our one GPU could not record: other clocks, other
 * GPUs, other hosts. The answers are the driver's own readings at each job's end. */
#include <string.h>

#include "analysis/align/curve.h"
#include "analysis/derive.h"
#include "analysis/ledger/ledger.h"
#include "base/text.h"
#include "support.h"

#define HOUR (3600 * SECOND)
#define RESNET_OUTSIDE (772 * MIB)
#define RESNET_USED (4261 * MIB)

/* The recordings belong to the test; the run only borrows them. */
struct scene {
    VEC(struct recording *) recordings;
    struct run run;
    struct alignment alignment;
};

static struct recording *add(struct scene *scene, const char *fixture_file, const char *as)
{
    struct recording *recording = import_file(fixture(formatted("runs/%s.zst", fixture_file)));

    recording->source.file = as ? as : path_base(fixture_file);
    if (recording->snapshot) {
        recording->snapshot->file = recording->source.file;
        recording->snapshot->rank = rank_in_path(recording->source.file);
    }
    VEC_PUSH(&scene->recordings, recording);
    return recording;
}

static struct log *add_log(struct scene *scene, const char *fixture_file, const char *as)
{
    return &add(scene, fixture_file, as)->source.log;
}

static struct trace *add_snapshot(struct scene *scene, const char *fixture_file, const char *as)
{
    return add(scene, fixture_file, as)->snapshot->traces.items[0];
}

static int try_join(struct scene *scene, struct error *err)
{
    alignment_release(&scene->alignment);
    scene->run.sources.count = scene->run.snapshots.count = 0;
    VEC_EACH (struct recording *const, each, &scene->recordings) {
        struct snapshot *snapshot = (*each)->snapshot;
        VEC_PUSH(&scene->run.sources, (*each)->source);
        for (size_t i = 0; snapshot && i < snapshot->traces.count; i++)
            derive_trace(snapshot->traces.items[i], NULL);
        if (snapshot)
            VEC_PUSH(&scene->run.snapshots, snapshot);
    }
    return align_run(&scene->run, &scene->alignment, err);
}

static const struct alignment *join(struct scene *scene)
{
    struct error err;

    if (try_join(scene, &err) < 0)
        fail_msg("%s", err.message);
    ledger_fill_allocators(&scene->alignment);
    return &scene->alignment;
}

static void clear(struct scene *scene)
{
    alignment_release(&scene->alignment);
    VEC_RELEASE(&scene->recordings);
    VEC_RELEASE(&scene->run.sources);
    VEC_RELEASE(&scene->run.snapshots);
    *scene = (struct scene){0};
}

static void assert_adds_up(const struct ledger *ledger)
{
    for (size_t parent = 0; parent < ledger->rows.count; parent++) {
        int64_t sum = NO_VALUE, bytes = ledger->rows.items[parent].bytes;
        assert_true(bytes >= 0 || !known(bytes));
        VEC_EACH (const struct ledger_row, row, &ledger->rows)
            if (row->parent == (int)parent && known(row->bytes))
                sum = larger(sum, 0) + row->bytes;
        if (known(sum))
            assert_int_equal(sum, bytes);
    }
}

static int64_t at_end(const struct scene *scene, size_t index, enum item item)
{
    assert_true(index < scene->alignment.allocators.count);
    const struct allocator *allocator = &scene->alignment.allocators.items[index];
    struct ledger ledger = ledger_of_allocator(&scene->alignment, allocator,
                                               &allocator->trace->digest.moments[MOMENT_END],
                                               (struct when){WHEN_END, 0});
    int64_t bytes = ledger_bytes(&ledger, item);

    assert_adds_up(&ledger);
    ledger_release(&ledger);
    return bytes;
}

static const char *gpu_of(const struct scene *scene, size_t allocator)
{
    assert_true(allocator < scene->alignment.allocators.count);
    return scene->alignment.allocators.items[allocator].gpu;
}

static void shift_log(struct log *log, int64_t shift_ns)
{
    VEC_EACH (struct gpu_sample, sample, &log->gpu_samples)
        sample->time.ns += shift_ns;
    VEC_EACH (struct process_sample, sample, &log->process_samples)
        sample->time.ns += shift_ns;
    VEC_EACH (struct cuda_event, event, &log->cuda_events)
        event->time.ns += shift_ns;
}

static void shift_trace(struct trace *trace, int64_t shift_ns)
{
    VEC_EACH (struct event, event, &trace->events)
        event->time_us += shift_ns / MICROSECOND;
    VEC_EACH (struct segment_event, event, &trace->segment_events)
        event->time_us += shift_ns / MICROSECOND;
    VEC_EACH (struct annotation, annotation, &trace->annotations)
        annotation->time_us += shift_ns / MICROSECOND;
}

/* Moves a run so that its trace begins when the other does. */
static int64_t lag_behind(const struct trace *trace, const struct trace *other)
{
    return (other->events.items[0].time_us - trace->events.items[0].time_us) * MICROSECOND;
}

static void keep_every(struct log *log, int64_t polls, int64_t phase)
{
    size_t gpus = 0, processes = 0;

    VEC_EACH (const struct gpu_sample, sample, &log->gpu_samples)
        if (sample->poll % polls == phase)
            log->gpu_samples.items[gpus++] = *sample;
    VEC_EACH (const struct process_sample, sample, &log->process_samples)
        if (sample->poll % polls == phase)
            log->process_samples.items[processes++] = *sample;
    log->gpu_samples.count = gpus;
    log->process_samples.count = processes;
}

static void rename_gpu(struct log *log, int64_t index, const char *uuid)
{
    VEC_EACH (struct logged_gpu, gpu, &log->gpus) {
        gpu->index = log->gpu_samples.count ? index : NO_VALUE;
        gpu->uuid = uuid;
    }
}

/* Appends another log's samples, as of one more GPU or of the same one at another time. */
static void append_log(struct log *log, const struct log *from, int64_t shift_ns)
{
    int64_t gpu = log_gpu(log, from->gpus.items[0]);

    VEC_EACH (const struct gpu_sample, sample, &from->gpu_samples) {
        struct gpu_sample *copy = VEC_PUSH(&log->gpu_samples, *sample);
        copy->gpu = gpu;
        copy->time.ns += shift_ns;
    }
    VEC_EACH (const struct process_sample, sample, &from->process_samples) {
        struct process_sample *copy = VEC_PUSH(&log->process_samples, *sample);
        copy->gpu = gpu;
        copy->time.ns += shift_ns;
    }
}

static struct log *load_log(const char *fixture_file)
{
    return &import_file(fixture(formatted("runs/%s.zst", fixture_file)))->source.log;
}

static void idle_around(struct log *log, int64_t each_side_ns)
{
    struct gpu_sample first = log->gpu_samples.items[0], last = *VEC_LAST(&log->gpu_samples);

    first.used_bytes = last.used_bytes = 0;
    for (int64_t away_ns = SECOND; away_ns < each_side_ns; away_ns += SECOND) {
        VEC_PUSH(&log->gpu_samples, first);
        VEC_LAST(&log->gpu_samples)->time.ns -= away_ns;
        VEC_PUSH(&log->gpu_samples, last);
        VEC_LAST(&log->gpu_samples)->time.ns += away_ns;
    }
}

static void every_source_gives_the_drivers_figures(void **state)
{
    struct scene scene = {0};

    (void)state;
    add(&scene, "cupy-and-neighbour/gpu.csv", NULL);
    add(&scene, "cupy-and-neighbour/apps.csv", NULL);
    add(&scene, "cupy-and-neighbour/cupti.log", NULL);
    add(&scene, "cupy-and-neighbour/snapshot.pickle", NULL);
    assert_int_equal(join(&scene)->clocks.items[0].utc_offset_s, 19800);
    assert_int_equal(at_end(&scene, 0, ITEM_PROCESS), 4118 * MIB);
    assert_int_equal(at_end(&scene, 0, ITEM_OTHER_PROCESSES), 5638 * MIB);
    assert_near(at_end(&scene, 0, ITEM_FOREIGN), 3200 * MIB, MIB);
    assert_near(at_end(&scene, 0, ITEM_GPU_USED), 9770 * MIB, MIB);
    clear(&scene);
}

static void no_moment_is_negative_or_fails_to_add_up(void **state)
{
    struct scene scene = {0};

    (void)state;
    add(&scene, "cupy-and-neighbour/gpu.csv", NULL);
    add(&scene, "cupy-and-neighbour/apps.csv", NULL);
    add(&scene, "cupy-and-neighbour/cupti.log", NULL);
    const struct trace *trace = add_snapshot(&scene, "cupy-and-neighbour/snapshot.pickle", NULL);
    join(&scene);
    for (int64_t event = 0; event < trace->event_count; event += trace->event_count / 150) {
        struct moment moment = moment_at_event(trace, event);
        struct ledger ledger =
            ledger_of_allocator(&scene.alignment, scene.alignment.allocators.items, &moment,
                                (struct when){WHEN_EVENT, event});
        assert_adds_up(&ledger);
        assert_in_range(ledger_bytes(&ledger, ITEM_CONTEXT), 518 * MIB, 640 * MIB);
        ledger_release(&ledger);
    }
    clear(&scene);
}

static void any_zone_and_any_skew_is_found(void **state)
{
    static const int64_t shifts_ms[] = {-8 * 3600000, 20700000,        700,
                                        -2300,        3600000 + 41000, 86400000 * INT64_C(9)};
    struct scene scene = {0};

    (void)state;
    add(&scene, "resnet50/snapshot.pickle", NULL);
    struct log *gpu = add_log(&scene, "resnet50/gpu.csv", NULL),
               *apps = add_log(&scene, "resnet50/apps.csv", NULL);
    for (size_t i = 0; i < COUNT_OF(shifts_ms); i++) {
        shift_log(gpu, shifts_ms[i] * MILLISECOND);
        shift_log(apps, shifts_ms[i] * MILLISECOND);
        assert_near(join(&scene)->clocks.items[1].shift_ns, -shifts_ms[i] * MILLISECOND,
                    60 * MILLISECOND);
        assert_near(at_end(&scene, 0, ITEM_OUTSIDE_ALLOCATOR), RESNET_OUTSIDE, 2 * MIB);
        assert_near(at_end(&scene, 0, ITEM_GPU_USED), RESNET_USED, 2 * MIB);
        shift_log(gpu, -shifts_ms[i] * MILLISECOND);
        shift_log(apps, -shifts_ms[i] * MILLISECOND);
    }
    clear(&scene);
}

static void hours_of_log_with_other_jobs_are_placed_by_their_steps(void **state)
{
    struct scene scene = {0};

    (void)state;
    const struct trace *trace = add_snapshot(&scene, "resnet50/snapshot.pickle", NULL);
    struct log *gpu = add_log(&scene, "resnet50/gpu.csv", NULL);
    const struct trace *other =
        import_file(fixture("runs/gpt2/snapshot.pickle.zst"))->snapshot->traces.items[0];
    idle_around(gpu, HOUR / 5);
    append_log(gpu, load_log("gpt2/gpu.csv"), lag_behind(other, trace) - HOUR / 4);
    append_log(gpu, load_log("gpt2/gpu.csv"), lag_behind(other, trace) + HOUR / 2);
    shift_log(gpu, 2 * HOUR);
    assert_int_equal(join(&scene)->clocks.items[1].utc_offset_s, 7200);
    assert_near(at_end(&scene, 0, ITEM_OUTSIDE_ALLOCATOR), RESNET_OUTSIDE, 10 * MIB);
    assert_int_equal(at_end(&scene, 0, ITEM_OTHER_PROCESSES), 0);
    clear(&scene);
}

static void a_log_that_shows_the_job_twice_decides_nothing(void **state)
{
    struct scene scene = {0};

    (void)state;
    add(&scene, "resnet50/snapshot.pickle", NULL);
    append_log(add_log(&scene, "resnet50/gpu.csv", NULL), load_log("resnet50/gpu.csv"), HOUR / 2);
    assert_int_equal(join(&scene)->clocks.items[1].shift_ns, NO_VALUE);
    scene.run.overrides.utc_offset = "gpu.csv=+00:30";
    assert_int_equal(join(&scene)->clocks.items[1].shift_ns, -HOUR / 2);
    assert_near(at_end(&scene, 0, ITEM_GPU_USED), RESNET_USED, 2 * MIB);
    clear(&scene);
}

static void another_jobs_log_is_left_unjoined(void **state)
{
    struct scene scene = {0};

    (void)state;
    add(&scene, "resnet50/snapshot.pickle", NULL);
    add(&scene, "gpt2/gpu.csv", NULL);
    add(&scene, "gpt2/apps.csv", NULL);
    assert_int_equal(join(&scene)->gpus.count, 1);
    assert_string_equal(gpu_of(&scene, 0), "cuda:0");
    assert_int_equal(at_end(&scene, 0, ITEM_GPU_USED), NO_VALUE);
    clear(&scene);
}

static void one_sample_a_second_is_enough(void **state)
{
    (void)state;
    for (int64_t phase = 0; phase < 20; phase += 3) {
        struct scene scene = {0};
        add(&scene, "resnet50/snapshot.pickle", NULL);
        keep_every(add_log(&scene, "resnet50/gpu.csv", NULL), 20, phase);
        keep_every(add_log(&scene, "resnet50/apps.csv", NULL), 20, (phase * 7) % 20);
        assert_int_equal(join(&scene)->clocks.items[1].shift_ns, 0);
        assert_near(at_end(&scene, 0, ITEM_OUTSIDE_ALLOCATOR), RESNET_OUTSIDE, 32 * MIB);
        assert_near(at_end(&scene, 0, ITEM_GPU_USED), RESNET_USED, 32 * MIB);
        clear(&scene);
    }
}

static void the_level_before_the_job_is_others(void **state)
{
    struct scene scene = {0};

    (void)state;
    add(&scene, "resnet50/snapshot.pickle", NULL);
    struct log *gpu = add_log(&scene, "resnet50/gpu.csv", NULL);
    VEC_EACH (struct gpu_sample, sample, &gpu->gpu_samples)
        sample->used_bytes += 3 * GIB;
    join(&scene);
    assert_int_equal(at_end(&scene, 0, ITEM_OTHER_PROCESSES), 3 * GIB);
    assert_near(at_end(&scene, 0, ITEM_OUTSIDE_ALLOCATOR), RESNET_OUTSIDE, 10 * MIB);

    /* A log that shows neither end of the job cannot tell the context from the neighbour. */
    size_t kept = 0;
    VEC_EACH (const struct gpu_sample, sample, &gpu->gpu_samples)
        if (sample->used_bytes > 7 * GIB)
            gpu->gpu_samples.items[kept++] = *sample;
    gpu->gpu_samples.count = kept;
    join(&scene);
    assert_int_equal(at_end(&scene, 0, ITEM_OTHER_PROCESSES), NO_VALUE);
    assert_near(at_end(&scene, 0, ITEM_UNEXPLAINED), 3 * GIB + RESNET_OUTSIDE, 10 * MIB);
    clear(&scene);
}

static void a_log_without_times_is_joined_by_its_level(void **state)
{
    struct scene scene = {0};

    (void)state;
    add(&scene, "dcgan/snapshot.pickle", NULL);
    struct log *log = add_log(&scene, "dcgan/dmon.log", NULL);
    VEC_EACH (struct gpu_sample, sample, &log->gpu_samples)
        sample->time = stamp_missing;
    join(&scene);
    assert_near(at_end(&scene, 0, ITEM_GPU_USED), 1247 * MIB, 2 * MIB);
    assert_true(VEC_LAST(&scene.alignment.inferences)->doubtful);
    clear(&scene);
}

static void five_logs_of_one_gpu_make_one(void **state)
{
    static const char *const files[] = {"dmon.log", "pmon.log", "smi-memory.txt",
                                        "smi.txt",  "smi.xml",  "snapshot.pickle"};
    struct scene scene = {0};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(files); i++)
        add(&scene, formatted("dcgan/%s", files[i]), NULL);
    assert_int_equal(join(&scene)->gpus.count, 1);
    assert_int_equal(scene.alignment.processes.count, 1);
    assert_near(at_end(&scene, 0, ITEM_PROCESS), 1238 * MIB, 32 * MIB);
    clear(&scene);
}

static const struct {
    const char *run, *uuid;
    int64_t index, outside_bytes;
} jobs[] = {
    {"resnet50", "GPU-aaaa", 2, RESNET_OUTSIDE},
    {"gpt2", "GPU-bbbb", 0, 770 * MIB},
    {"mlp", "GPU-cccc", 1, 756 * MIB},
};

/* The three jobs at one time, as ranks that all call their GPU 0. */
static void add_jobs(struct scene *scene, bool with_processes, bool one_pid)
{
    struct log *gpu = add_log(scene, "mlp/gpu.csv", NULL);
    struct log *apps =
        with_processes ? add_log(scene, "mlp/apps.csv", NULL) : load_log("mlp/apps.csv");
    const struct trace *first = NULL;

    gpu->gpu_samples.count = apps->process_samples.count = 0;
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        struct trace *trace = add_snapshot(scene, formatted("%s/snapshot.pickle", jobs[i].run),
                                           formatted("rank%zu.pickle", i));
        struct log *own_gpu = load_log(formatted("%s/gpu.csv", jobs[i].run));
        struct log *own_apps = load_log(formatted("%s/apps.csv", jobs[i].run));
        first = first ? first : trace;
        int64_t lag_ns = lag_behind(trace, first);
        shift_trace(trace, lag_ns);
        rename_gpu(own_gpu, jobs[i].index, jobs[i].uuid);
        rename_gpu(own_apps, jobs[i].index, jobs[i].uuid);
        VEC_EACH (struct process_sample, sample, &own_apps->process_samples)
            sample->pid = one_pid ? 7 : sample->pid;
        append_log(gpu, own_gpu, lag_ns);
        append_log(apps, own_apps, lag_ns);
    }
}

static void assert_jobs_found(struct scene *scene)
{
    assert_int_equal(join(scene)->gpus.count, COUNT_OF(jobs));
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        assert_string_equal(gpu_of(scene, i), formatted("GPU %d", (int)jobs[i].index));
        assert_near(at_end(scene, i, ITEM_OUTSIDE_ALLOCATOR), jobs[i].outside_bytes, 32 * MIB);
    }
}

static void permuted_gpus_are_told_apart_by_their_curves(void **state)
{
    (void)state;
    for (int with_processes = 0; with_processes < 2; with_processes++) {
        struct scene scene = {0};
        add_jobs(&scene, with_processes, false);
        assert_jobs_found(&scene);
        clear(&scene);
    }
}

static void a_log_by_index_and_one_by_uuid_are_linked_by_their_curves(void **state)
{
    struct scene scene = {0};

    (void)state;
    add_jobs(&scene, true, false);
    VEC_EACH (struct logged_gpu, gpu, &scene.recordings.items[0]->source.log.gpus)
        gpu->uuid = NULL;
    assert_jobs_found(&scene);
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        assert_string_equal(scene.alignment.gpus.items[jobs[i].index].uuid, jobs[i].uuid);
    clear(&scene);
}

static void one_process_on_several_gpus_has_one_pid(void **state)
{
    struct scene scene = {0};

    (void)state;
    add_jobs(&scene, true, true);
    struct snapshot *process = scene.recordings.items[2]->snapshot;
    for (size_t i = 1; i < COUNT_OF(jobs); i++) {
        struct snapshot *other = scene.recordings.items[2 + i]->snapshot;
        derive_trace(other->traces.items[0], NULL);
        other->traces.items[0]->device = (int64_t)i;
        VEC_PUSH(&process->traces, other->traces.items[0]);
    }
    scene.recordings.count = 3;
    assert_jobs_found(&scene);
    assert_int_equal(scene.alignment.processes.count, COUNT_OF(jobs));
    VEC_EACH (const struct process_row, row, &scene.alignment.processes)
        assert_string_equal(row->process, "rank 0");
    process->traces.count = 1;
    clear(&scene);
}

static void two_ranks_on_one_gpu_get_their_own_pids(void **state)
{
    struct scene scene = {0};

    (void)state;
    add(&scene, "ddp-two-ranks/snapshot_rank0.pickle", NULL);
    add(&scene, "ddp-two-ranks/snapshot_rank1.pickle", NULL);
    add(&scene, "ddp-two-ranks/gpu.csv", NULL);
    join(&scene);
    assert_near(at_end(&scene, 1, ITEM_PROCESS), 6076 * MIB, 10 * MIB);
    struct log *apps = add_log(&scene, "ddp-two-ranks/apps.csv", NULL);
    VEC_EACH (struct process_sample, sample, &apps->process_samples)
        sample->pid = 9999 - sample->pid;
    assert_int_equal(join(&scene)->processes.items[0].pid, 9999 - 1617);
    assert_int_equal(at_end(&scene, 0, ITEM_PROCESS), 4478 * MIB);
    assert_int_equal(at_end(&scene, 1, ITEM_PROCESS), 6076 * MIB);
    assert_near(at_end(&scene, 0, ITEM_GPU_USED), 10568 * MIB, MIB);
    scene.run.overrides.pid_map = "rank0=8381";
    assert_int_equal(join(&scene)->processes.items[0].pid, 8381);
    clear(&scene);
}

static void a_containers_pid_is_not_taken_for_the_hosts(void **state)
{
    struct scene scene = {0};

    (void)state;
    add(&scene, "cupy-and-neighbour/snapshot.pickle", NULL);
    add(&scene, "cupy-and-neighbour/cupti.log", NULL);
    struct log *apps = add_log(&scene, "cupy-and-neighbour/apps.csv", NULL);
    VEC_EACH (struct process_sample, sample, &apps->process_samples)
        sample->pid = sample->pid == 1672 ? 50000 : 1672;
    join(&scene);
    assert_int_equal(at_end(&scene, 0, ITEM_PROCESS), 4118 * MIB);
    assert_string_equal(scene.alignment.allocators.items[0].process, "pid 50000");
    clear(&scene);
}

static void hosts_stay_apart_and_their_skew_is_found(void **state)
{
    (void)state;
    for (int flat = 0; flat < 2; flat++) {
        struct scene scene = {0};
        for (int host = 0; host < 2; host++) {
            int64_t skew_ns = 3 * SECOND * host;
            const char *prefix = formatted("node%d%c", host, flat ? '-' : '/');
            shift_trace(add_snapshot(&scene, "resnet50/snapshot.pickle",
                                     formatted("%srank%d.pickle", prefix, host)),
                        skew_ns);
            struct log *gpu = add_log(&scene, "resnet50/gpu.csv", formatted("%sgpu.csv", prefix));
            rename_gpu(gpu, 0, NULL);
            shift_log(gpu, skew_ns);
        }
        assert_int_equal(join(&scene)->gpus.count, 2);
        assert_string_equal(gpu_of(&scene, 1), flat ? "node1-gpu.csv/GPU 0" : "node1/GPU 0");
        assert_int_equal(scene.alignment.clocks.items[2].shift_ns, -3 * SECOND);
        assert_near(at_end(&scene, 1, ITEM_GPU_USED), RESNET_USED, 2 * MIB);
        clear(&scene);
    }
}

static void count_from_elsewhere(struct log *log)
{
    shift_log(log, 1000 * SECOND - log->cuda_events.items[0].time.ns);
    VEC_EACH (struct cuda_event, event, &log->cuda_events)
        event->time.clock = STAMP_RELATIVE;
}

static void cupti_on_another_clock_and_doubled_gives_the_same(void **state)
{
    struct scene scene = {0};

    (void)state;
    add(&scene, "cupy-and-neighbour/snapshot.pickle", NULL);
    struct log *cupti = add_log(&scene, "cupy-and-neighbour/cupti.log", NULL);
    int64_t peak_bytes = join(&scene)->processes.items[0].peak_cuda_bytes,
            first_ns = cupti->cuda_events.items[0].time.ns;
    int64_t foreign_bytes = at_end(&scene, 0, ITEM_FOREIGN);
    count_from_elsewhere(cupti);
    for (size_t i = cupti->cuda_events.count; i-- > 0;) {
        struct cuda_event twin = cupti->cuda_events.items[i];
        twin.time.ns += 100;
        VEC_PUSH(&cupti->cuda_events, twin);
    }
    assert_near(join(&scene)->clocks.items[1].shift_ns, first_ns - 1000 * SECOND, MILLISECOND);
    assert_int_equal(scene.alignment.processes.items[0].peak_cuda_bytes, peak_bytes);
    assert_int_equal(at_end(&scene, 0, ITEM_FOREIGN), foreign_bytes);
    clear(&scene);
}

static void a_job_without_pytorch_holds_its_pool_and_not_its_pinned_memory(void **state)
{
    struct scene scene = {0};
    struct ledger ledger;
    struct error err;

    (void)state;
    add(&scene, "cupy-async-pool/gpu.csv", NULL);
    struct log *cupti = add_log(&scene, "cupy-async-pool/cupti.log", NULL);
    for (int round = 0; round < 2; round++) {
        const struct process_row *process = join(&scene)->processes.items;
        assert_int_equal(process->peak_cuda_bytes, 3 * GIB);
        assert_int_equal(process->peak_pinned_bytes, 256 * MIB);
        assert_int_equal(ledger_of_other(&scene.alignment, (struct focus){.process = process},
                                         (struct when){WHEN_PEAK, 0}, &ledger, &err),
                         0);
        assert_adds_up(&ledger);
        assert_int_equal(ledger_bytes(&ledger, ITEM_FOREIGN), 3 * GIB);
        assert_int_equal(ledger_bytes(&ledger, ITEM_GPU_USED),
                         scene.alignment.gpus.items[0].peak_used_bytes);
        ledger_release(&ledger);
        count_from_elsewhere(cupti);
    }
    clear(&scene);
}

static void overrides_are_obeyed_and_wrong_ones_refused(void **state)
{
    static const struct overrides wrong[] = {
        {.utc_offset = "+25"},  {.utc_offset = "nowhere.csv=1"}, {.clock_shift = "soon"},
        {.clock_shift = "nan"}, {.gpu_map = "rank0=7"},          {.gpu_map = "rank9=0"},
        {.pid_map = "rank0=1"}, {.pid_map = "rank0="},
    };
    struct scene scene = {0};
    struct error err;

    (void)state;
    add_jobs(&scene, true, false);
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        scene.run.overrides = wrong[i];
        assert_int_equal(try_join(&scene, &err), -1);
        assert_int_equal(err.kind, ERROR_MISUSE);
    }
    scene.run.overrides = (struct overrides){.gpu_map = "rank0:0=none,rank2=GPU-bb"};
    join(&scene);
    assert_string_equal(gpu_of(&scene, 0), "cuda:0");
    assert_string_equal(gpu_of(&scene, 2), "GPU 0");
    scene.run.overrides = (struct overrides){.clock_shift = "none"};
    join(&scene);
    assert_string_equal(gpu_of(&scene, 1), "cuda:0");
    scene.run.overrides =
        (struct overrides){.utc_offset = "UTC-0330", .clock_shift = "gpu.csv=1.5"};
    assert_int_equal(join(&scene)->clocks.items[0].shift_ns, 12601500 * MILLISECOND);
    assert_int_equal(scene.alignment.clocks.items[1].utc_offset_s, -12600);
    clear(&scene);
}

static void a_device_left_out_stays_so_though_its_uuid_is_known(void **state)
{
    struct scene scene = {0};

    (void)state;
    struct logged_gpu stated = add_log(&scene, "mlp/gpu.csv", NULL)->gpus.items[0];
    stated.device = 0;
    log_gpu(add_log(&scene, "mlp/snapshot.pickle", NULL), stated);
    join(&scene);
    assert_string_equal(VEC_LAST(&scene.alignment.inferences)->evidence, "the same UUID");
    scene.run.overrides.gpu_map = "cuda:0=none";
    join(&scene);
    assert_string_equal(VEC_LAST(&scene.alignment.inferences)->evidence, "left out by --gpu-map");
    assert_string_equal(gpu_of(&scene, 0), "cuda:0");
    assert_int_equal(at_end(&scene, 0, ITEM_GPU_USED), NO_VALUE);
    clear(&scene);
}

static void a_peak_is_that_of_the_jobs_own_time(void **state)
{
    (void)state;
    for (int with_processes = 0; with_processes < 2; with_processes++) {
        struct scene scene = {0};
        struct log *gpu = add_log(&scene, "resnet50/gpu.csv", NULL);
        add_snapshot(&scene, "resnet50/snapshot.pickle", NULL);
        if (with_processes)
            add_log(&scene, "resnet50/apps.csv", NULL);
        int64_t own_bytes = join(&scene)->gpus.items[0].peak_used_bytes;
        idle_around(gpu, 60 * SECOND);
        VEC_LAST(&gpu->gpu_samples)->used_bytes = 50 * GIB;
        const struct alignment *alignment = join(&scene);
        assert_int_equal(alignment->gpus.items[0].peak_used_bytes, 50 * GIB);
        assert_int_equal(alignment->gpus.items[0].job_peak_used_bytes, own_bytes);
        assert_int_equal(alignment->allocators.items[0].peak_gpu_used_bytes, own_bytes);
        clear(&scene);
    }
}

static void processes_in_other_mig_slices_do_not_count(void **state)
{
    struct scene scene = {0};
    struct logged_gpu slice = logged_gpu_missing;

    (void)state;
    add_log(&scene, "cupy-and-neighbour/gpu.csv", NULL);
    add_log(&scene, "cupy-and-neighbour/apps.csv", NULL);
    struct log *own = add_log(&scene, "cupy-and-neighbour/snapshot.pickle", NULL);
    join(&scene);
    int64_t process_bytes = at_end(&scene, 0, ITEM_PROCESS);
    assert_true(at_end(&scene, 0, ITEM_OTHER_PROCESSES) > 5 * GIB);
    slice.device = 0;
    slice.total_bytes = 16 * GIB;
    log_gpu(own, slice);
    const struct allocator *allocator = join(&scene)->allocators.items;
    assert_int_equal(at_end(&scene, 0, ITEM_PROCESS), process_bytes);
    assert_false(known(at_end(&scene, 0, ITEM_OTHER_PROCESSES)));
    assert_false(known(allocator->other_processes_bytes));
    assert_int_equal(allocator->gpu_total_bytes, 16 * GIB);
    clear(&scene);
}

/* More than are searched in full at once, and two of them not where the usual layout has them. */
static void many_hosts_keep_their_own_gpus(void **state)
{
    enum { HOSTS = 70, ONE = 3, OTHER = 68 };
    struct scene scene = {0};

    (void)state;
    for (int host = 0; host < HOSTS; host++) {
        int rank = host == ONE ? OTHER : host == OTHER ? ONE : host;
        const char *run = host == ONE ? "resnet50" : "mlp";
        struct trace *trace = add_snapshot(&scene, formatted("%s/snapshot.pickle", run),
                                           formatted("rank%d.pickle", rank));
        struct log *log =
            add_log(&scene, formatted("%s/gpu.csv", run), formatted("node%d.csv", host));
        int64_t lag_ns = lag_behind(trace, scene.recordings.items[0]->snapshot->traces.items[0]);
        shift_trace(trace, lag_ns);
        shift_log(log, lag_ns);
        rename_gpu(log, 0, formatted("GPU-%d", host));
    }
    assert_int_equal(join(&scene)->gpus.count, HOSTS);
    assert_string_equal(gpu_of(&scene, OTHER), "node3.csv/GPU 0");
    assert_string_equal(gpu_of(&scene, 40), "node40.csv/GPU 0");
    VEC_EACH (const struct allocator, allocator, &scene.alignment.allocators)
        assert_true(starts_with(allocator->gpu, "node"));
    clear(&scene);
}

static void a_decimal_comma_is_not_a_list(void **state)
{
    static const char *const shifts[] = {"0,5", "gpu.csv=0,5", "-1,25s"};
    struct error err;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(shifts); i++) {
        struct scene scene = {.run.overrides.clock_shift = shifts[i]};
        add_log(&scene, "mlp/gpu.csv", NULL);
        assert_int_equal(try_join(&scene, &err), -1);
        assert_contains(err.message, "with a point");
        clear(&scene);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_source_gives_the_drivers_figures),
        scratch_test(no_moment_is_negative_or_fails_to_add_up),
        scratch_test(any_zone_and_any_skew_is_found),
        scratch_test(hours_of_log_with_other_jobs_are_placed_by_their_steps),
        scratch_test(a_log_that_shows_the_job_twice_decides_nothing),
        scratch_test(another_jobs_log_is_left_unjoined),
        scratch_test(one_sample_a_second_is_enough),
        scratch_test(the_level_before_the_job_is_others),
        scratch_test(a_log_without_times_is_joined_by_its_level),
        scratch_test(five_logs_of_one_gpu_make_one),
        scratch_test(permuted_gpus_are_told_apart_by_their_curves),
        scratch_test(a_log_by_index_and_one_by_uuid_are_linked_by_their_curves),
        scratch_test(one_process_on_several_gpus_has_one_pid),
        scratch_test(two_ranks_on_one_gpu_get_their_own_pids),
        scratch_test(a_containers_pid_is_not_taken_for_the_hosts),
        scratch_test(hosts_stay_apart_and_their_skew_is_found),
        scratch_test(cupti_on_another_clock_and_doubled_gives_the_same),
        scratch_test(a_job_without_pytorch_holds_its_pool_and_not_its_pinned_memory),
        scratch_test(overrides_are_obeyed_and_wrong_ones_refused),
        scratch_test(a_device_left_out_stays_so_though_its_uuid_is_known),
        scratch_test(a_peak_is_that_of_the_jobs_own_time),
        scratch_test(processes_in_other_mig_slices_do_not_count),
        scratch_test(many_hosts_keep_their_own_gpus),
        scratch_test(a_decimal_comma_is_not_a_list),

    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
