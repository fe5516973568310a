/* Why a vLLM server fills its GPU whatever the model: its log says how it divided its share. */
#include "analysis/findings/detectors.h"

static int64_t stated(const struct examination *examination, const char *key)
{
    return hosts_property(examination->alignment->state, key, NULL, NO_VALUE, NO_VALUE);
}

void detect_serving_budget(struct examination *examination)
{
    int64_t cache_bytes = stated(examination, "vllm_kv_cache_bytes");
    int64_t weight_bytes = stated(examination, "vllm_weight_bytes");
    int64_t permille = stated(examination, "vllm_share_permille");

    if (!known(cache_bytes) && !known(weight_bytes))
        return;
    struct finding *finding = examination_report(
        examination, NULL, cache_bytes,
        FIGURES(
            NUMBER("weight_bytes", weight_bytes),
            NUMBER("activation_bytes", stated(examination, "vllm_activation_bytes")),
            NUMBER("non_torch_bytes", stated(examination, "vllm_non_torch_bytes")),
            NUMBER("graph_bytes", stated(examination, "vllm_graph_bytes")),
            NUMBER("total_bytes", stated(examination, "vllm_total_bytes")),
            NUMBER("percent", permille > 0 && permille <= 1000 ? (permille + 5) / 10 : NO_VALUE)));
    finding_set_owner(finding, NULL);
}
