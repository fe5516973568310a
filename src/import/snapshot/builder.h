/* What a snapshot's keys mean, in every layout from PyTorch 1.13 on. Errors say what is wrong and
 * in which record; the reader adds the byte offset and builder_advise the remedy. */
#ifndef IMPORT_SNAPSHOT_BUILDER_H
#define IMPORT_SNAPSHOT_BUILDER_H

#include "import/import.h"
#include "import/snapshot/value.h"

struct builder {
    const struct stream *stream;
    const struct import_options *options;
    struct values values;
    struct snapshot *snapshot;
    VEC(uint32_t) frames; /* scratch for one stack */
    int64_t total_bytes, spent;
    bool has_names;          /* some block has */
    struct map dumped_names; /* by address, which no two devices of a process share */
};

void builder_init(struct builder *builder, const struct stream *stream,
                  const struct import_options *options);
void builder_release(struct builder *builder);

/* Whether a file's first bytes hold words that only a snapshot has. */
bool builder_sees_snapshot(const char *head, size_t length);

/* Shared references let a small pickle name one large thing over and over. This counts the bytes
 * that are gone through, and fails once they are far more than the file has. */
int builder_spend(struct builder *builder, size_t bytes, struct error *err);
/* The members of a dict; NULL text for a key that has none. Both count as spent. */
struct items builder_members(struct builder *builder, struct value dict);
const char *builder_text(struct builder *builder, struct value string);

uint32_t builder_frame(struct builder *builder, struct items members);
/* The stack `inner`, followed by more frames or frame dicts. */
int builder_stack(struct builder *builder, uint32_t inner, struct items frames, uint32_t *stack,
                  struct error *err);
/* The stack of a record, from its "frames" and, in PyTorch 2.0, "cpp_frames". */
int builder_record_stack(struct builder *builder, struct value frames, struct value cpp_frames,
                         uint32_t *stack, struct error *err);
/* `fallback` if the value is absent; else it must be an integer from 0 to `highest`. */
int builder_number(struct value value, const char *key, int64_t highest, int64_t fallback,
                   int64_t *out, struct error *err);
int builder_pool(struct builder *builder, struct trace *trace, struct value value, int64_t *pool,
                 struct error *err);
int builder_trace(struct builder *builder, int64_t device, struct trace **trace, struct error *err);
/* Keeps any sum of the file's sizes far from overflow. */
int builder_count_bytes(struct builder *builder, int64_t bytes, struct error *err);
int builder_append(struct builder *builder, struct trace *trace, const struct trace_entry *entry,
                   struct error *err);

enum { ENTRY_FIELDS = WORD_device_free - WORD_action + 1 };

/* The members of an entry of `device_traces` that have a meaning here; VALUE_NONE if absent. */
struct entry_fields {
    uint8_t types[ENTRY_FIELDS]; /* apart, so that only these need clearing for each entry */
    int64_t as[ENTRY_FIELDS];
};

static inline bool entry_has_field(struct value key)
{
    return key.as >= WORD_action && key.as <= WORD_device_free;
}

/* False for a member that says something else, which only builder_entry keeps. */
static inline bool entry_fields_take(struct entry_fields *fields, struct value key,
                                     struct value value)
{
    if (!entry_has_field(key))
        return value_is_word(value, WORD_EMPTY) || value_is_word(value, WORD_NOT_APPLICABLE);
    fields->types[key.as - WORD_action] = (uint8_t)value.type;
    fields->as[key.as - WORD_action] = value.as;
    return true;
}

/* Each appends one entry. */
int builder_entry(struct builder *builder, struct trace *trace, struct items members,
                  struct error *err);
int builder_fields(struct builder *builder, struct trace *trace, const struct entry_fields *fields,
                   struct error *err);

enum { MAX_NAME_ROWS = 1 << 22 }; /* in each table of `gpumem_names` */
/* A record's `gpumem_name`; NAME_NONE if it has none. */
int builder_name_number(struct value value, uint32_t *number, struct error *err);

/* recorded_names.c */
/* Reads the file's `gpumem_names`, once the traces are finished. */
int builder_names(struct builder *builder, struct value dict, struct source *source,
                  struct error *err);

/* Reads the rest from the file's top-level value, and hands the snapshot to `out`. */
int builder_finish(struct builder *builder, struct value root, struct recording *out,
                   struct error *err);

/* Adds the remedy to the error of a damaged snapshot; returns -1. */
int builder_advise(struct error *err);

#endif
