/* Showing the JSON form of a plan to people. */
#ifndef TENON_TOOLS_PLAN_VIEWS_H
#define TENON_TOOLS_PLAN_VIEWS_H

#include "job.h"

/* Long lists are cut short unless `whole`. */
void print_plan_table(const json_t *plan, bool whole);
void print_plan_dot(const json_t *plan);

#endif
