/* What each path answers. No I/O. */
#pragma once

#include "observe/history.h"
#include "service/http.h"

struct reply routes_answer(const char *path, const struct overview *overview, const struct history *history);
