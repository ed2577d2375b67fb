/* The tasks that stand in for a paused outbox or inbox. They own nothing, and only keep its backlog true. */
#pragma once

#include "config/config.h"
#include "loop/task.h"

struct task *paused_outbox_new(const struct outbox_config *config);
struct task *paused_inbox_new(const struct inbox_config *config);
