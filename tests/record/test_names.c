/* What the Python module names, and that the job cannot tell. */
#include <string.h>

#include "base/text.h"
#include "record_support.h"

#define MODEL                                                                                      \
    "class Net(torch.nn.Module): pass\n"                                                           \
    "model = Net(first=torch.nn.Linear(10, 20), second=torch.nn.Linear(20, 30))\n"                 \
    "optimizer = torch.optim.Optimizer(layer.weight for layer in model._modules.values())\n"       \
    "def step(): model(input=torch.Tensor(5, 10)).backward(); optimizer.step()\n"

/* The distinct names of the run's one snapshot, as "module|role|phase|tensor|op|shape" lines. */
static const char *recorded_names(const char *pattern)
{
    static const char script[] =
        "import pickle, sys\n"
        "names = pickle.load(open(sys.argv[1], 'rb')).get('gpumem_names')\n"
        "for module, *rest in names['names'] if names else ():\n"
        "    print(names['modules'][module][1] if module >= 0 else '-', *rest[:5], sep='|')";

    return succeeded(
        run_program(NULL, (const char *[]){"python3", "-c", script, only_file(pattern), NULL}));
}

static void weights_state_inputs_and_saved_tensors_get_names(void **state)
{
    (void)state;
    const char *job = python_job(MODEL "for _ in range(3): step()");
    struct outcome outcome = record("--", "python3", job);
    assert_null(strstr(outcome.err, "names"));
    const char *names = recorded_names("run/snapshot-*");
    assert_contains(names, "first|parameter||weight||[20, 10]\n");
    assert_contains(names, "second|gradient|backward|weight.grad||[30, 20]\n");
    assert_contains(names, "second|state|optimizer|weight.momentum||[30, 20]\n");
    assert_contains(names, "-|input||input||[5, 10]\n");
    assert_contains(names, "first|saved|forward|self|Mm|[5, 20]\n");
    assert_contains(names, "second|output|forward|||[5, 30]\n");
    assert_contains(names, "first||backward||MmBackward|\n");
}

static void an_allocator_without_metadata_gives_fewer_names(void **state)
{
    (void)state;
    const char *job = python_job("del torch._C._cuda_setMemoryMetadata\n" MODEL "step(); step()");
    assert_null(strstr(record("--", "python3", job).err, "names"));
    const char *names = recorded_names("run/snapshot-*");
    assert_contains(names, "first|saved|forward|self|Mm|[5, 20]\n");
    assert_null(strstr(names, "MmBackward"));
}

static void a_wrapped_trace_names_what_lasts(void **state)
{
    (void)state;
    const char *job = python_job(MODEL "for _ in range(50): step()");
    succeeded(record("--max-entries=9", "--", "python3", job));
    assert_contains(recorded_names("run/snapshot-*[0-9].pickle"),
                    "first|parameter||weight||[20, 10]\n");
    const cJSON *table = tool_json("table", "run/");
    assert_int_equal(cell_integer(row_at(table, "table", 0), "parameters_bytes"), 3200);
    assert_int_equal(cell_integer(row_at(table, "table", 0), "optimizer_state_bytes"), 3200);
}

static void periodic_dumps_keep_their_names(void **state)
{
    (void)state;
    python_job(MODEL
               "step(); os.kill(os.getpid(), signal.SIGUSR1)\n"
               "while not any('dump1' in name for name in os.listdir('run')): time.sleep(0.01)\n"
               "step()");
    succeeded(record("--dump-signal=USR1", "--", "python3", "job.py"));
    const cJSON *blocks = tool_json("allocations", "run/");
    int saved = 0;
    for (int i = 0; i < (int)row_count(blocks, "allocations"); i++) {
        const cJSON *row = row_at(blocks, "allocations", i);
        saved += same_string(cell_text(row, "rule"), "recorded_name") &&
                 same_string(cell_text(row, "category"), "activations");
    }
    assert_int_equal(saved, 2);
}

/* On the job's own clock, where a pass takes 0.1 ms and a second goes by before the first. */
static void costly_passes_are_sampled_but_new_kinds_are_named(void **state)
{
    (void)state;
    const char *job = python_job(
        "now = [1]; time.monotonic = lambda: now[0]\n" MODEL "def named(wait=1e-4):\n"
        "    now[0] += wait; stamp = torch.metadata[0]; model(input=torch.Tensor(5, 10))\n"
        "    print(int(torch.metadata[0] != stamp), end='')\n"
        "torch.is_grad_enabled = lambda: False\n"
        "named(1); named(); named(); named()\n"
        "model.training = False; named(); named(); named()\n"
        "named(10); named()");
    assert_string_equal(succeeded(record("--", "python3", job)), "100010010");
}

static void names_can_be_turned_off(void **state)
{
    (void)state;
    const char *job = python_job(MODEL "step(); print(repr(torch.metadata[0]))");
    assert_string_equal(succeeded(record("--names=off", "--", "python3", job)), "''\n");
    assert_string_equal(recorded_names("run/snapshot-*"), "");
}

static void the_job_sees_no_mark_frame_or_kept_tensor(void **state)
{
    (void)state;
    const char *job = python_job(
        MODEL "torch._C._cuda_setMemoryMetadata('mine'); step()\n"
              "print(torch._C._cuda_getMemoryMetadata(), len(torch.live))\n"
              "print(torch.cuda.memory._snapshot()['device_traces'][0][-1]['user_metadata'])\n"
              "import traceback\n"
              "try: model(None)\n"
              "except AttributeError: print('gpumem_recorder' in traceback.format_exc())");
    assert_string_equal(succeeded(record("--", "python3", job)), "mine 6\nmine\nFalse\n");
}

static void compiled_code_meets_no_hook_and_its_steps_count(void **state)
{
    (void)state;
    const char *job = python_job(
        "def codes(): return torch.nn.Module.__call__.__code__, "
        "torch.autograd._engine_run_backward\n"
        "plain = codes()\n" MODEL "print(codes() == plain, torch.compile(codes)() == plain)\n"
        "for _ in range(3): print(bool(torch.history)); torch.compile(optimizer.step)()");
    assert_string_equal(succeeded(record("--steps=2", "--", "python3", job)),
                        "False True\nTrue\nTrue\nFalse\n");
}

static void the_assertion_that_stands_for_an_oom_on_mig_dumps(void **state)
{
    (void)state;
    const char *job =
        python_job(MODEL "def fail(input):\n"
                         "    raise RuntimeError('NVML_SUCCESS == r INTERNAL ASSERT FAILED at '\n"
                         "                       '\"c10/cuda/CUDACachingAllocator.cpp\":1016')\n"
                         "model.forward = fail\n"
                         "try: step()\n"
                         "except RuntimeError: signal.raise_signal(signal.SIGKILL)");
    finish_recording(start_recording("--", "sh", "-c", formatted(": > ready; python3 %s", job)));
    assert_string_equal(manifest_fact("snapshot_reason"), "oom");
}

static void a_running_process_can_be_recorded_twice(void **state)
{
    (void)state;
    /* Without its manifest in the environment, the recorder leaves a process alone. */
    python_job(
        "sys.path.insert(0, os.environ['PYTHONPATH'].split(':')[0])\n"
        "from gpumem_recorder import session\n" MODEL
        "def hooks(): return (torch.nn.Module.__call__.__code__, dict(vars(torch._C)),\n"
        "    dict(vars(torch.autograd)), dict(vars(torch.optim.Optimizer)), torch.metadata[0],\n"
        "    repr(torch.training.REGISTRATION), torch.history or None)\n"
        "step(); before = hooks()\n"
        "settings = {name[14:].lower(): value for name, value in os.environ.items()}\n"
        "for folder in 'ab':\n"
        "    os.mkdir(folder); settings['manifest'] = folder + '/manifest'\n"
        "    recording = session.start(torch, settings)\n"
        "    try: session.start(torch, settings)\n"
        "    except RuntimeError: step()\n"
        "    recording.stop(); print(hooks() == before)");
    assert_string_equal(
        succeeded(record("--", "env", "-u", "GPUMEM_RECORD_MANIFEST", "python3", "job.py")),
        "True\nTrue\n");
    assert_contains(recorded_names("b/snapshot-*"), "first|state||weight.momentum||[20, 10]\n");
    assert_string_equal(recorded_names("a/snapshot-*"), recorded_names("b/snapshot-*"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        record_test(weights_state_inputs_and_saved_tensors_get_names),
        record_test(an_allocator_without_metadata_gives_fewer_names),
        record_test(a_wrapped_trace_names_what_lasts),
        record_test(periodic_dumps_keep_their_names),
        record_test(costly_passes_are_sampled_but_new_kinds_are_named),
        record_test(names_can_be_turned_off),
        record_test(the_job_sees_no_mark_frame_or_kept_tensor),
        record_test(compiled_code_meets_no_hook_and_its_steps_count),
        record_test(the_assertion_that_stands_for_an_oom_on_mig_dumps),
        record_test(a_running_process_can_be_recorded_twice),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
