/* Why a server takes as much of its GPU as it does, and which setting changes that. */
#include "analysis/findings/detectors.h"
#include "analysis/predict/serving/servers.h"

void detect_serving_budget(struct examination *examination)
{
    server_list servers =
        servers_of(examination->alignment->run, examination->rank, examination->device);

    /* The finding about a death has the setting to change. */
    if (servers.count && !findings_first(examination->findings, FINDING_OOM)) {
        struct finding *finding = examination_report(examination, NULL, NO_VALUE,
                                                     servers_figures(&servers, examination->arena));
        finding->bytes = finding_number(finding, "cache_bytes");
    }
    VEC_RELEASE(&servers);
}
