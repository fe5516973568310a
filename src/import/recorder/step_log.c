/* The log of steps that `record` writes, as docs/formats.md specifies it. */
#include <string.h>

#include "base/text.h"
#include "import/recorder/fields.h"
#include "model/step.h"

#define SIGNATURE "gpumem-step-log "

enum { FORMAT_VERSION = 1 };

static void read_step(struct log *log, int64_t pid, enum step_kind kind, struct fields *fields)
{
    struct logged_step step = {.kind = kind, .pid = pid};

    step.number = fields_number(fields, INT64_MAX);
    step.time_us = fields_number(fields, INT64_MAX / 2000);
    step.device = fields_number(fields, SNAPSHOT_MAX_DEVICES - 1);
    step.allocated_bytes = fields_number(fields, MAX_SIZE_BYTES);
    step.reserved_bytes = fields_number(fields, MAX_SIZE_BYTES);
    step.peak_allocated_bytes = fields_number(fields, MAX_SIZE_BYTES);
    step.peak_reserved_bytes = fields_number(fields, MAX_SIZE_BYTES);
    step.inputs = same_string(fields->next, "-") ? NULL : fields_text(fields, log);
    step.input_elements = shape_parse(step.inputs, &(struct shape){0});
    fields->is_damaged |= !known(pid) || !known(step.number) || !known(step.time_us) ||
                          !known(step.device) || !known(step.allocated_bytes) ||
                          !known(step.reserved_bytes);
    if (!fields->is_damaged)
        VEC_PUSH(&log->steps, step);
}

static int read_step_log(struct stream *stream, const struct import_options *options,
                         struct recording *out, struct error *err)
{
    struct source *source = &out->source;
    int64_t pid = NO_VALUE;

    (void)options;
    if (fields_read_version(stream, SIGNATURE, FORMAT_VERSION, "log of steps", err) < 0)
        return -1;
    for (struct line line; stream_line(stream, &line);) {
        struct fields fields = {line.text, !line.ended || line.overlong};
        const char *word = fields_word(&fields);

        if (same_string(word, "process"))
            pid = fields_number(&fields, INT32_MAX);
        else if (same_string(word, step_kind_name(STEP_OF_OPTIMIZER)))
            read_step(&source->log, pid, STEP_OF_OPTIMIZER, &fields);
        else if (same_string(word, step_kind_name(STEP_OF_MODEL)))
            read_step(&source->log, pid, STEP_OF_MODEL, &fields);
        else
            fields.is_damaged = true;
        source->damaged_records += line.length && fields.is_damaged;
    }
    source_add_kind(source, "steps");
    return 0;
}

static bool recognises(const char *head, size_t length)
{
    (void)length;
    return starts_with(head, SIGNATURE);
}

const struct importer step_log_importer = {recognises, read_step_log};
