#include "analysis/describe/describe.h"

#include "analysis/describe/stages.h"

/* The part of the description that needs no events. */
static void describe_words(struct trace *trace, struct code *code)
{
    struct description *description = &trace->description;
    const struct names *names = &trace->snapshot->names;

    description_release(description);
    code_classify(&trace->snapshot->stacks, &description->arena, code);
    places_describe(trace, code);
    for (uint32_t number = 0; number < names_count(names); number++)
        VEC_PUSH(&description->kinds,
                 kind_of_name(*names_get(names, number), number ? KNOWN_RECORDED : KNOWN_NOT));
    categories_describe_rules(description);
}

void describe_excerpt(struct trace *trace)
{
    struct code code;

    describe_words(trace, &code);
    code_release(&code);
}

void describe_blocks(struct trace *trace, const struct user_rules *rules, struct code *out)
{
    struct passes passes;

    describe_words(trace, out);
    trace->description.schedule.job.uses = out->uses;
    passes_find(&passes, trace, out);
    kinds_carry(trace, &passes);
    categorise_trace(trace, &passes, rules);
    VEC_EACH (const struct pass, pass, &passes.list)
        VEC_PUSH(&trace->description.passes, *pass);
    passes_release(&passes);
}

/* Transformers keeps each type of model in a folder of that name. The outermost model counts. */
static const char *find_model_type(struct trace *trace)
{
    static const char folder[] = "transformers/models/";
    const struct stacks *stacks = &trace->snapshot->stacks;

    for (uint32_t number = 0; number < stacks_count(stacks); number++) {
        struct stack stack = stacks_get(stacks, number);
        for (size_t i = stack.depth; i-- > 0;) {
            const struct place *place = &trace->description.places.items[stack.frames[i]];
            const char *type = strstr(place->file, folder);
            if (type && same_string(place->function, "forward")) {
                type += strlen(folder);
                return arena_strndup(&trace->description.arena, type, strcspn(type, "/"));
            }
        }
    }
    return NULL;
}

void describe_job(struct trace *trace)
{
    struct job *job = &trace->description.schedule.job;

    job->model_type = find_model_type(trace);
    job_take_recorded(job, trace->snapshot);
    tensors_describe(trace);
}
