/* What the files of `plan` share, and the leads to it that other reports give. */
#ifndef REPORT_PLAN_PLAN_H
#define REPORT_PLAN_PLAN_H

#include "analysis/predict/plan/search.h"
#include "analysis/predict/serving/servers.h"
#include "report/reports.h"

/* The strings belong to the result. */

/* For a change of the recipe that has no obstacle: a line of code or a setting, for the job's
 * trainer.
 */
const char *advice_how(const struct planner *planner, const struct recipe *recipe,
                       enum change_kind kind, struct result *result);
const char *advice_cost(const struct planner *planner, const struct recipe *recipe,
                        enum change_kind kind, struct result *result);
/* A clause: "no repeated layers were found". */
const char *advice_obstacle(enum obstacle obstacle);

/* Adds what the estimates took for granted, as notes. */
void assumptions_note(const struct planner *planner, const prospect_list *rows,
                      struct table *table);

/* A sentence that names the leads with their figures, and no command; NULL if there are none. */
const char *leads_words(const lead_list *leads, struct result *result);
/* Adds the `leads` table, which is for scripts. */
void leads_add_table(const lead_list *leads, struct result *result);

/* The answer for a run that has a server's log and no snapshot. */
int plan_servers(const struct request *request, const server_list *servers, struct result *result,
                 struct error *err);
/* Its table, empty. */
struct table *plan_add_servers(struct result *result);

#endif
