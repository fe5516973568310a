#include "analysis/describe/describe.h"

#include "analysis/describe/categories/categories.h"
#include "analysis/describe/modules/modules.h"
#include "analysis/describe/stages.h"

struct describer {
    struct trace *trace;
    struct code code;
    struct passes passes;
};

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

struct describer *describe_blocks(struct trace *trace, const struct user_rules *rules)
{
    struct describer *describer = xcalloc(1, sizeof *describer);

    describer->trace = trace;
    describe_words(trace, &describer->code);
    passes_find(&describer->passes, trace, &describer->code);
    kinds_carry(trace, &describer->passes);
    categorise_trace(trace, &describer->passes, rules);
    VEC_EACH (const struct pass, pass, &describer->passes.list)
        VEC_PUSH(&trace->description.passes, *pass);
    return describer;
}

void describe_modules(struct describer *describer)
{
    modules_derive(describer->trace, &describer->code);
}

void describe_job(struct describer *describer)
{
    describer->trace->description.job.uses = describer->code.uses;
    passes_release(&describer->passes);
    code_release(&describer->code);
    free(describer);
}
