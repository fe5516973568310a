/* A process that holds a CUDA context on a GPU that it does not work on. */
#include "analysis/findings/detectors.h"

/* A process that holds more on another GPU, beside one that holds more here. */
static bool is_visitor(const struct smi_process *smi_process, struct map *most_of_process,
                       int64_t most_here)
{
    int64_t bytes = smi_process->used.peak_bytes;

    return bytes >= SMALLEST_CONTEXT_BYTES && !same_string(smi_process->type, "G") &&
           *map_at(most_of_process, (uintptr_t)smi_process->process, 0) > bytes &&
           (smi_process->device_process
                ? smi_process->device_process->held.peak_bytes < SMALLEST_CONTEXT_BYTES / 4
                : smi_process->process->snapshot || most_here >= 2 * bytes);
}

/* One visitor may be a job that is spread over GPUs, unless it has no more than a context here.
 * Several are ranks that each loaded something onto the first GPU. */
static bool is_stray(const struct smi_process *visitor, struct map *most_of_process,
                     size_t visitors)
{
    int64_t bytes = visitor->used.peak_bytes;
    int64_t most = *map_at(most_of_process, (uintptr_t)visitor->process, 0);

    return visitors > 1 ||
           (bytes <= LARGE_CONTEXT_BYTES && most >= bytes + larger(bytes, LARGE_CONTEXT_BYTES / 3));
}

void detect_stray_context(struct examination *examination)
{
    const struct align_state *state = examination->alignment->state;
    struct map most_of_process = {0};
    const struct smi_process *example = NULL;
    int64_t bytes = 0, count = 0;

    VEC_EACH_POINTER (struct gpu, gpu, &state->gpus)
        VEC_EACH_POINTER (struct smi_process, smi_process, &gpu->smi_processes) {
            int64_t *most = map_at(&most_of_process, (uintptr_t)smi_process->process, 0);
            *most = larger(*most, smi_process->used.peak_bytes);
        }
    VEC_EACH_POINTER (struct gpu, gpu, &state->gpus) {
        int64_t most_here = 0;
        size_t visitors = 0;
        VEC_EACH_POINTER (struct smi_process, smi_process, &gpu->smi_processes)
            most_here = larger(most_here, smi_process->used.peak_bytes);
        VEC_EACH_POINTER (struct smi_process, smi_process, &gpu->smi_processes)
            visitors += is_visitor(smi_process, &most_of_process, most_here);
        VEC_EACH_POINTER (struct smi_process, smi_process, &gpu->smi_processes) {
            if (!is_visitor(smi_process, &most_of_process, most_here) ||
                !is_stray(smi_process, &most_of_process, visitors))
                continue;
            example = example ? example : smi_process;
            bytes += smi_process->used.peak_bytes;
            count++;
        }
    }
    map_release(&most_of_process);
    if (example)
        examination_report(
            examination, "stray", bytes,
            FIGURES(NAME("gpu", example->gpu->row.gpu), NAME("holder", example->process->name),
                    NUMBER("holder_bytes", example->used.peak_bytes), NUMBER("count", count)));
}
