#include "dump_writer.h"

#include <inttypes.h>

#include "analysis/derive.h"
#include "analysis/replay/layout.h"
#include "base/text.h"
#include "support.h"

struct trace *derived_fixture(const char *relative)
{
    struct trace *trace = import_file(fixture(relative))->snapshot->traces.items[0];

    derive_trace(trace, NULL);
    return trace;
}

static void put_frames(struct text *json, const struct trace *trace, uint32_t number)
{
    struct stack stack = stacks_get(&trace->snapshot->stacks, number);

    text_puts(json, "\"frames\":[");
    for (size_t i = 0; i < stack.depth; i++) {
        const struct frame *frame = stacks_frame(&trace->snapshot->stacks, stack.frames[i]);
        text_printf(json, "%s{\"filename\":\"%s\",\"line\":%" PRId64 ",\"name\":\"%s\"}",
                    i ? "," : "", frame->file, frame->line, frame->function);
    }
    text_puts(json, "]}");
}

static void put_segments(struct text *json, const struct trace *trace, int64_t event)
{
    struct layout layout;

    layout_at(trace, event, &layout);
    VEC_EACH (const struct layout_segment, segment, &layout.segments) {
        text_printf(json,
                    "%s{\"address\":%" PRIu64 ",\"total_size\":%" PRId64 ",\"stream\":%" PRIu64
                    ",\"segment_type\":\"%s\",\"is_expandable\":%s,\"blocks\":[",
                    segment == layout.segments.items ? "" : ",", segment->address,
                    segment->size_bytes, segment->stream, segment->is_large ? "large" : "small",
                    segment->is_expandable ? "true" : "false");
        for (size_t i = 0; i < segment->block_count; i++) {
            const struct block *block = layout.blocks.items[segment->first_block + i];
            text_printf(json,
                        "%s{\"address\":%" PRIu64 ",\"size\":%" PRId64
                        ",\"requested_size\":%" PRId64 ",\"state\":\"active_%s\",",
                        i ? "," : "", block->address, block->size_bytes, block->requested_bytes,
                        block->free_event > event ? "allocated" : "pending_free");
            put_frames(json, trace, block->stack);
        }
        text_puts(json, "]}");
    }
    layout_release(&layout);
}

void write_dump(const char *path, const struct trace *trace, struct dump_window window)
{
    int64_t dumped_us = trace->events.items[window.end - 1].time_us;
    struct text json = {0};

    text_puts(&json, "{\"segments\":[");
    put_segments(&json, trace, window.end - 1);
    text_puts(&json, "],\"device_traces\":[[");
    for (int64_t event = window.first; event < window.end; event++) {
        struct trace_entry entry = trace_entry_at(trace, (size_t)event);
        text_printf(&json,
                    "%s{\"action\":\"%s\",\"addr\":%" PRIu64 ",\"size\":%" PRId64
                    ",\"stream\":%" PRIu64 ",",
                    event > window.first ? "," : "", action_name(entry.action), entry.address,
                    entry.size_bytes, entry.stream);
        if (known(window.drift_us))
            text_printf(&json, "\"time_us\":%" PRId64 ",", entry.time_us + window.drift_us);
        put_frames(&json, trace, entry.stack);
    }
    text_puts(&json, "]],\"external_annotations\":[");
    VEC_EACH (const struct annotation, note, &trace->annotations)
        if (known(window.drift_us) && note->time_us <= dumped_us)
            text_printf(&json,
                        "%s{\"name\":\"%s\",\"stage\":\"%s\",\"device\":0,\"time_us\":%" PRId64 "}",
                        note == trace->annotations.items ? "" : ",", note->name,
                        note->is_end ? "END" : "START", note->time_us + window.drift_us);
    text_puts(&json, "]}");
    write_file(path, json.bytes);
    text_release(&json);
}
