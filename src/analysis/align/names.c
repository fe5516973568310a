/* Gives each GPU and process a short name that no other in the run has. */
#include <string.h>

#include "analysis/align/align_state.h"
#include "base/text.h"

struct naming {
    const char **name;
    const char *qualifier; /* put before it where that tells it from another */
};

typedef VEC(struct naming) naming_list;

static int64_t *slot_of(struct intern *names, struct map *counts, const char *name)
{
    return map_at(counts, intern_bytes(names, name, strlen(name)), 0);
}

static void make_unique(struct arena *arena, naming_list *namings)
{
    struct intern names = {0};
    struct map first = {0}, is_contested = {0}, given = {0};

    VEC_EACH (const struct naming, naming, namings) {
        int64_t *place = slot_of(&names, &first, *naming->name);
        *place = *place ? *place : naming - namings->items + 1;
        if (!same_string(namings->items[*place - 1].qualifier, naming->qualifier))
            *slot_of(&names, &is_contested, *naming->name) = true;
    }
    VEC_EACH (const struct naming, naming, namings) {
        const char *name = *naming->name;
        if (*slot_of(&names, &is_contested, name) && !same_string(name, naming->qualifier))
            name = arena_printf(arena, "%s/%s", naming->qualifier, name);
        int64_t times = ++*slot_of(&names, &given, name);
        *naming->name = times > 1 ? arena_printf(arena, "%s #%lld", name, (long long)times) : name;
    }
    map_release(&first);
    map_release(&is_contested);
    map_release(&given);
    intern_release(&names);
    VEC_RELEASE(namings);
}

static int compare_cards(const void *left, const void *right)
{
    const struct card *a = *(struct card *const *)left, *b = *(struct card *const *)right;
    size_t a_length = strlen(a->machine), b_length = strlen(b->machine);
    int order = a_length != b_length ? COMPARE(a_length, b_length) : strcmp(a->machine, b->machine);

    if (order || a->gpu.index != b->gpu.index)
        return order ? order : COMPARE(a->gpu.index, b->gpu.index);
    const struct channel *x = a->channels.items[0], *y = b->channels.items[0];
    return x->source != y->source ? COMPARE(x->source, y->source)
                                  : COMPARE(x->logged_gpu, y->logged_gpu);
}

static void infer_sameness(struct parts *parts, const struct card *card)
{
    struct text files = {0};
    struct map seen = {0};

    VEC_EACH (struct channel *const, channel, &card->channels)
        if (!(*map_at(&seen, (*channel)->source, 0))++)
            text_printf(&files, "%s%s", files.length ? ", " : "",
                        parts_source(parts, (*channel)->source)->file);
    if (seen.count > 1)
        parts_infer(parts, (struct inference){arena_strdup(parts->arena, files.bytes), "gpu",
                                              card->gpu.gpu, .evidence = card->merged_by});
    map_release(&seen);
    text_release(&files);
}

void names_give_cards(struct parts *parts)
{
    naming_list namings = {0};

    VEC_SORT(&parts->cards, compare_cards);
    VEC_EACH (struct card *, each, &parts->cards) {
        struct card *card = *each;
        struct gpu *gpu = &card->gpu;
        gpu->gpu = known(gpu->index) ? arena_printf(parts->arena, "GPU %lld", (long long)gpu->index)
                   : gpu->uuid       ? arena_printf(parts->arena, "%.12s", gpu->uuid)
                   : card->bus_id    ? arena_printf(parts->arena, "GPU %s", card->bus_id)
                                     : "GPU";
        VEC_PUSH(&namings, (struct naming){&gpu->gpu, card->machine});
    }
    make_unique(parts->arena, &namings);
    VEC_EACH (struct card *const, card, &parts->cards)
        infer_sameness(parts, *card);
}

static int64_t *owner_slot(struct intern *keys, struct map *owners, const char *machine,
                           int64_t pid)
{
    int64_t key[] = {intern_bytes(keys, machine, strlen(machine)), pid};

    return map_at(owners, intern_bytes(keys, key, sizeof key), -1);
}

/* One pid on several GPUs of a machine is one process, recorded or not. */
static void give_listings_owners(struct parts *parts)
{
    struct intern keys = {0};
    struct map owners = {0};

    for (size_t i = 0; i < parts->owners.count; i++)
        if (parts->owners.items[i]->machine && known(parts->owners.items[i]->listed_pid))
            *owner_slot(&keys, &owners, parts->owners.items[i]->machine,
                        parts->owners.items[i]->listed_pid) = (int64_t)i;
    VEC_EACH (struct card *const, each, &parts->cards) {
        const struct card *card = *each;
        VEC_EACH (struct listing *const, listing, &card->listings) {
            int64_t *slot = owner_slot(&keys, &owners, card->machine, (*listing)->pid);
            if (*slot < 0) {
                *slot = (int64_t)parts->owners.count;
                struct owner *owner = parts_add_owner(parts, card->channels.items[0]->source);
                owner->machine = card->machine;
                owner->pid = owner->listed_pid = (*listing)->pid;
            }
            (*listing)->owner = parts->owners.items[*slot];
        }
    }
    map_release(&owners);
    intern_release(&keys);
}

void names_give_owners(struct parts *parts)
{
    naming_list namings = {0};

    give_listings_owners(parts);
    VEC_EACH (struct owner *, each, &parts->owners) {
        struct owner *owner = *each;
        int64_t pid = known(owner->listed_pid) ? owner->listed_pid : owner->pid;
        owner->name = known(owner->rank)
                          ? arena_printf(parts->arena, "rank %lld", (long long)owner->rank)
                      : known(pid) ? arena_printf(parts->arena, "pid %lld", (long long)pid)
                                   : owner->file;
        VEC_PUSH(&namings, (struct naming){&owner->name, owner->host      ? owner->host
                                                         : owner->machine ? owner->machine
                                                                          : owner->file});
    }
    make_unique(parts->arena, &namings);
}
