#include "analysis/align/constraints.h"

#include <string.h>
#include <strings.h>

#include "base/text.h"

static bool card_is_named(const struct card *card, const char *name)
{
    const char *slash = strrchr(name, '/'), *last = slash ? slash + 1 : name;
    size_t host_length = slash ? (size_t)(slash - name) : 0;
    int64_t index;

    if (strcasecmp(name, card->gpu.gpu) == 0)
        return true;
    if (slash &&
        (strlen(card->machine) != host_length || strncmp(card->machine, name, host_length) != 0))
        return false;
    if (integer_parse(last, &index))
        return index == card->gpu.index;
    size_t length = strlen(last), bus_length = card->bus_id ? strlen(card->bus_id) : 0;
    size_t common = length < bus_length ? length : bus_length;
    return (card->gpu.uuid && length > 4 && strncasecmp(card->gpu.uuid, last, length) == 0) ||
           (common >= strlen("00:00.0") &&
            strcasecmp(card->bus_id + bus_length - common, last + length - common) == 0);
}

static bool card_may_be_on(const struct parts *parts, const struct card *card, const char *host)
{
    VEC_EACH (struct channel *const, channel, &card->channels)
        if (hosts_may_equal(parts->origins[(*channel)->source].host, host))
            return true;
    return false;
}

static int find_given_card(const struct parts *parts, const struct tenant *tenant, const char *name,
                           struct terms *terms, struct error *err)
{
    int found = 0;

    VEC_EACH (struct card *const, card, &parts->cards)
        if (card_is_named(*card, name) &&
            (strchr(name, '/') || card_may_be_on(parts, *card, tenant->owner->host))) {
            terms->card = *card;
            found++;
        }
    terms->card_evidence = "given by --gpu-map";
    if (found == 1)
        return 0;
    return error_misuse(
        err, "--gpu-map names '%s', and %s; `summary --table=gpus` lists them", name,
        found ? "several GPUs fit, so write HOST/INDEX or a UUID" : "no log shows such a GPU");
}

int terms_find(const struct parts *parts, const struct tenant *tenant, struct terms *terms,
               struct error *err)
{
    const struct owner *owner = tenant->owner;
    const struct logged_gpu *stated = tenant->stated_gpu;
    int64_t device = tenant->allocator.device;
    const struct override *gpu =
        override_for_device(&parts->overrides.gpu_map, owner->file, owner->rank, device);
    const struct override *pid =
        override_for_device(&parts->overrides.pid_map, owner->file, owner->rank, device);

    *terms = (struct terms){.no_card = gpu && !known(gpu->number),
                            .no_listing = pid && !known(pid->number),
                            .given_pid = pid ? pid->number : NO_VALUE,
                            .own_pid = owner->pid};
    if (known(owner->pid)) {
        int64_t shown = hosts_property(parts, "nvidia_smi_pid", owner->host, owner->pid, NO_VALUE);
        terms->own_pid = known(shown) ? shown : owner->pid;
    }
    if (gpu && !terms->no_card)
        return find_given_card(parts, tenant, gpu->value, terms, err);
    VEC_EACH (struct card *const, each, &parts->cards) {
        const struct card *card = *each;
        bool by_uuid = stated && stated->uuid && same_string(stated->uuid, card->gpu.uuid);
        if (by_uuid || (stated && stated->bus_id && !(stated->uuid && card->gpu.uuid) &&
                        same_string(stated->bus_id, card->bus_id) &&
                        card_may_be_on(parts, card, owner->host))) {
            terms->card = card;
            terms->card_evidence = by_uuid ? "the same UUID" : "the same bus id";
        }
    }
    return 0;
}

bool terms_allow(const struct parts *parts, const struct tenant *tenant, const struct terms *terms,
                 const struct card *card)
{
    const struct logged_gpu *stated = tenant->stated_gpu;
    int64_t total_gap = known_difference(card->gpu.total_bytes, tenant->allocator.gpu_total_bytes);

    if (terms->no_card || terms->card)
        return card == terms->card;
    /* A process sees only its own MIG instance, or its share of a virtual GPU: less, not more. */
    if (known(total_gap) && llabs(total_gap) > card->gpu.total_bytes / 10 &&
        (total_gap < 0 || !tenant_is_timed(tenant)))
        return false;
    /* And an instance has a UUID of its own. */
    if (stated && stated->uuid && card->gpu.uuid &&
        total_gap <= larger(card->gpu.total_bytes, 0) / 10)
        return false;
    return card_may_be_on(parts, card, tenant->owner->host);
}
