#include <math.h>

#include "text_support.h"

#define OLD                                                                                        \
    "CUDA out of memory. Tried to allocate 20.00 MiB (GPU 1; 16.00 GiB total capacity; 12.00 GiB " \
    "already allocated; 512 bytes free; 13.50 GiB reserved in total by PyTorch)"
#define NEW                                                                                        \
    "CUDA out of memory. Tried to allocate 20.00 MiB. GPU 1 has a total capacity of 16.00 GiB of " \
    "which 512 bytes is free. Process 4242 has 1.50 GiB memory in use. Including non-PyTorch "     \
    "memory, this process has 14.25 GiB memory in use. 15.00 GiB allowed; Of the allocated "       \
    "memory 12.00 GiB is allocated by PyTorch, with 2.00 MiB allocated in private pools (e.g., "   \
    "CUDA Graphs), and 1.50 GiB is reserved by PyTorch but unallocated. See the documentation."
#define RAISED "torch.OutOfMemoryError: "

static const struct oom_message *only_message(const char *text)
{
    const struct log *log = log_of(text);

    assert_int_equal(log->oom_messages.count, 1);
    return log->oom_messages.items;
}

static void assert_figures(const struct oom_message *message)
{
    assert_int_equal(message->request_bytes, 20 * MIB);
    assert_int_equal(message->capacity_bytes, 16 * GIB);
    assert_int_equal(message->allocated_bytes, 12 * GIB);
    assert_int_equal(message->free_bytes, 512);
    assert_int_equal(message->in_allocator, 1);
}

static void every_wording_gives_the_same_figures(void **state)
{
    const char *const texts[] = {
        OLD,
        NEW,
        replaced(OLD, "13.50 GiB reserved in total by PyTorch", "1.50 GiB cached"),
        replaced(OLD, "free;", "free; 15.00 GiB allowed;"),
        replaced(NEW, "capacity", "capacty"),
        replaced(NEW, "CUDA", "HIP"),
        replaced(NEW, "CUDA", "XPU"),
        replaced(NEW, "14.25", "17179869184.00"),
        "{\"level\": \"error\", \"message\": \"" NEW "\\n\"}",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const struct oom_message *message = only_message(texts[i]);
        assert_figures(message);
        assert_int_equal(message->device, 1);
        assert_int_equal(message->reserved_bytes, 13 * GIB + 512 * MIB);
        assert_int_equal(message->in_traceback, 0);
    }
    assert_false(known(only_message(texts[7])->process_bytes));
    assert_figures(only_message(replaced(NEW, "GPU 1", "GPU \001")));
}

static void the_async_allocator_prints_a_line_per_figure(void **state)
{
    const char *text = "[rank2]: " RAISED "Allocation on device 1 would exceed allowed memory. "
                       "(out of memory)\nCurrently allocated     : 12.00 GiB\n"
                       "Requested               : 20.00 MiB\nDevice limit            : 16.00 GiB\n"
                       "Free (according to CUDA): 512 bytes\n"
                       "PyTorch limit (set by user-supplied memory fraction)\n"
                       "                        : 17179869184.00 GiB";

    (void)state;
    assert_figures(only_message(text));
    assert_figures(only_message(replaced(text, "\n", "\n[rank2]: ")));
    assert_false(known(only_message(text)->allowed_bytes));
}

static void a_message_reads_alike_at_every_width(void **state)
{
    const char *line = "[rank3]: " RAISED NEW;

    (void)state;
    for (size_t width = 40; width < strlen(line); width++) {
        const char *text = "";
        for (size_t at = 0; at < strlen(line); at += width)
            text = formatted("%s%.*s\n", text, (int)width, line + at);
        const struct log *log = log_of(replaced(text, " \n", "\n"));
        const struct oom_message *message = log->oom_messages.items;
        assert_int_equal(log->oom_messages.count, 1);
        assert_figures(message);
        assert_int_equal(message->rank, 3);
        assert_int_equal(message->in_traceback, 1);
        assert_int_equal(message->allowed_bytes, 15 * GIB);
        assert_int_equal(message->private_pool_bytes, 2 * MIB);
        assert_int_equal(message->process_bytes, 14 * GIB + 256 * MIB);
        assert_int_equal(log->oom_neighbours.count, 1);
        assert_int_equal(log->oom_neighbours.items->pid, 4242);
    }
}

static void a_cut_message_takes_nothing_from_the_next_line(void **state)
{
    const char *whole = RAISED NEW;

    (void)state;
    for (int length = (int)strlen(RAISED "CUDA out of memory"); whole[length]; length++) {
        const struct oom_message *cut =
            only_message(formatted("%.*s\n7 batches done\n", length, whole));
        assert_true(cut->request_bytes == 20 * MIB || !known(cut->request_bytes));
        assert_true(cut->device == 1 || !known(cut->device));
        assert_true(cut->allocated_bytes == 12 * GIB || !known(cut->allocated_bytes));
    }
}

static void a_message_printed_twice_is_one(void **state)
{
    const struct oom_message *message = only_message(
        "2026-07-03 12:00:00,250 ERROR step failed: " NEW "\n[rank1]: " RAISED NEW "\n");

    (void)state;
    assert_true(message->in_traceback && message->rank == 1 && message->line == 1);
    assert_int_equal(message->time.ns, 1783080000250000000);
    assert_int_equal(
        log_of("[rank0]: " NEW "\n[rank1]: " NEW "\n[rank0]: " NEW)->oom_messages.count, 2);
    assert_int_equal(log_of("[rank0]: " OLD "[rank1]: " OLD)->oom_messages.count, 2);
    assert_int_equal(
        log_of("2026-07-03 12:00:00 " OLD "\n2026-07-03 12:05:00 " OLD)->oom_messages.count, 2);
}

static void failures_outside_the_allocator_have_no_figures(void **state)
{
    static const char *const texts[] = {
        "RuntimeError: CUDA error: out of memory\n",
        "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling "
        "`cublasCreate(handle)`\n",
        "RuntimeError: cuda runtime error (2) : out of memory at THCStorage.cu:58\n",
        "RuntimeError: CUDA failed with error out of memory\n",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const struct oom_message *message = only_message(texts[i]);
        assert_true(!message->in_allocator && message->in_traceback);
        assert_false(known(message->request_bytes));
    }
    assert_true(
        only_message("CUDA out of memory. Tried to allocate more than 1EB memory.")->in_allocator);
}

static void talk_of_running_out_is_no_message(void **state)
{
    static const char *const texts[] = {
        "    if \"CUDA out of memory\" in str(e) or 'CUDA error: out of memory' in str(e):\n",
        "Lower the batch size if you get CUDA out of memory errors.\n",
        "slurmstepd: error: Detected 1 oom-kill event. Out of memory\n",
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_refused(texts[i], NULL, ERROR_NOT_RECORDING, "no GPU memory data");
    assert_false(only_message("skipping a batch after RuntimeError: " OLD)->in_traceback);
}

static void the_traceback_gives_the_users_line(void **state)
{
    static const char *const cases[][2] = {
        {"  File \"/w/train.py\", line 9, in main\n  File \"/w/net.py\", line 41, in forward\n"
         "  File \"/v/lib/python3.12/site-packages/timm/vit.py\", line 5, in forward\n",
         "net.py:41"},
        {"  File \"/v/site-packages/timm/vit.py\", line 5, in forward\n"
         "  File \"/v/site-packages/torch/nn/functional.py\", line 7, in gelu\n",
         "vit.py:5"},
        {"  File \"C:\\work\\ne\nt.py\", line 4\n1, in forward\n", "net.py:41"},
        {"Cell In[3], line 5\n----> 5 step()\nFile /v/site-packages/torch/_tensor.py:8, in f\n",
         "Cell In[3]:5"},
        {"│ /w/net.py:41 in forward      │\n│ ❱ 41 │ y = self.fc(x)  │\n", "net.py:41"},
        {"[rank0]:   File \"a.py\", line 1, in f\n[rank1]:   File \"b.py\", line 2, in "
         "f\n[rank0]: ",
         "a.py:1"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(only_message(formatted("%s" RAISED OLD, cases[i][0]))->where,
                            cases[i][1]);
    assert_null(
        only_message(
            "  File \"old.py\", line 1, in f\nTraceback (most recent call last):\n" RAISED OLD)
            ->where);
}

static void launchers_name_the_rank_or_pid(void **state)
{
    (void)state;
    assert_int_equal(only_message(" 12: " RAISED OLD)->rank, 12);
    assert_int_equal(only_message("[default1]:[rank9]: " RAISED OLD)->rank, 9);
    assert_int_equal(only_message("(Worker pid=4242) " RAISED OLD)->pid, 4242);
    assert_false(known(only_message("lora_rank=8 " OLD)->rank));
}

static void a_real_log_has_its_message_and_summary(void **state)
{
    const char *whole = read_file(fixture("runs/resnet50-oom/train.log.zst"), NULL);
    const char *const texts[] = {
        whole,
        without_padding(whole),
        replaced(whole, "|\n|", "|\\n|"),
        replaced(whole, "\n", "\nINFO | trainer | "),
        replaced(whole, " MiB |", " MB |"),
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const struct log *log = log_of(texts[i]);
        const struct reading *table = log->readings.items;
        assert_string_equal(only_message(texts[i])->where, "workloads.py:52");
        assert_int_equal(log->oom_messages.items->request_bytes, llround(1.53 * GIB));
        assert_int_equal(log->readings.count, 1);
        assert_int_equal(table->allocated_bytes, 139263 * MIB);
        assert_int_equal(table->peak_allocated_bytes, 139264 * MIB);
        assert_int_equal(table->requested_bytes, 139262 * MIB);
        assert_int_equal(table->peak_reserved_bytes, 141828 * MIB);
        assert_int_equal(table->precision_bytes, MIB);
        assert_true(table->device == 0 && table->ooms == 1 && table->retries == 1);
    }
}

static void mixed_summaries_go_to_their_ranks(void **state)
{
    const struct source *source =
        source_with("[rank0]: | PyTorch CUDA memory summary, device ID 0 |\n"
                    "[rank1]: | PyTorch CUDA memory summary, device ID 1 |\n"
                    "[rank0]: | Allocated memory | 5 KiB | 6 MiB | 7 GiB | 0 B |\n"
                    "[rank1]: | Allocated memory | 1 KiB | 2 MiB | 7 GiB | 0 B |\n"
                    "[rank1]: | GPU reserved memory | 2 MiB | 2",
                    NULL);
    const struct reading *tables = source->log.readings.items;

    (void)state;
    assert_true(tables[0].rank == 0 && tables[0].peak_allocated_bytes == 6 * MIB);
    assert_true(tables[1].rank == 1 && tables[1].allocated_bytes == KIB);
    assert_false(known(tables[1].peak_reserved_bytes));
    assert_int_equal(source->damaged_records, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_wording_gives_the_same_figures),
        scratch_test(the_async_allocator_prints_a_line_per_figure),
        scratch_test(a_message_reads_alike_at_every_width),
        scratch_test(a_cut_message_takes_nothing_from_the_next_line),
        scratch_test(a_message_printed_twice_is_one),
        scratch_test(failures_outside_the_allocator_have_no_figures),
        scratch_test(talk_of_running_out_is_no_message),
        scratch_test(the_traceback_gives_the_users_line),
        scratch_test(launchers_name_the_rank_or_pid),
        scratch_test(a_real_log_has_its_message_and_summary),
        scratch_test(mixed_summaries_go_to_their_ranks),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
