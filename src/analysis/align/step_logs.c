/* Gives each trace the lines of its process's log of steps, and relates those to its own steps. */
#include "analysis/align/align_state.h"

void step_logs_attach(struct align_state *state)
{
    VEC_EACH (struct origin, origin, &state->origins) {
        struct device_process *owner = NULL;

        VEC_EACH (const struct logged_step, step, &origin->log->steps) {
            if (!owner || owner->allocator.device != step->device) {
                owner = NULL;
                VEC_EACH_POINTER (struct device_process, recorded, &state->device_processes)
                    if (recorded->allocator.trace && recorded->allocator.device == step->device &&
                        recorded->process->pid == step->pid &&
                        names_may_equal(recorded->process->host, origin->host))
                        owner = recorded;
            }
            if (owner)
                ARENA_PUSH(state->arena, &owner->allocator.logged_steps, step);
        }
    }
}

enum step_kind step_log_kind(const struct allocator *allocator)
{
    VEC_EACH_POINTER (const struct logged_step, step, &allocator->logged_steps)
        if (step->kind == STEP_OF_OPTIMIZER)
            return STEP_OF_OPTIMIZER;
    return STEP_OF_MODEL;
}

bool step_log_has_more(const struct allocator *allocator)
{
    const struct trace *trace = allocator->trace;

    return allocator->logged_steps.count &&
           (trace->gaps.count ||
            allocator->logged_steps.items[0]->time_us < trace->digest.start_us ||
            allocator->logged_steps.items[allocator->logged_steps.count / 2]->time_us >
                trace->digest.end_us);
}

int64_t job_step_number(const struct allocator *allocator, const struct step *step)
{
    const struct logged_step *const *lines = allocator->logged_steps.items;

    if (!known(step->start_us) || !known(step->end_us))
        return NO_VALUE;
    /* A line is written as its step ends, and the trace's step may run on a little. */
    int64_t middle_us = step->start_us / 2 + step->end_us / 2;
    VEC_BISECT(line, &allocator->logged_steps, lines[line]->time_us >= middle_us);
    while (line < allocator->logged_steps.count && lines[line]->kind != STEP_OF_OPTIMIZER &&
           lines[line]->time_us < step->end_us && step_log_kind(allocator) == STEP_OF_OPTIMIZER)
        line++; /* a call within the step, such as a reference model's */
    const struct step *next = digest_step(&allocator->trace->digest, step->number + 1);
    bool is_own = line < allocator->logged_steps.count &&
                  (!next || lines[line]->time_us < next->start_us / 2 + next->end_us / 2);
    if (is_own)
        return lines[line]->number;
    /* The last step takes in the job's end, however long that is. */
    return !next && line && lines[line - 1]->time_us > step->start_us ? lines[line - 1]->number
                                                                      : NO_VALUE;
}
