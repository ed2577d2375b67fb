#pragma once

#include "inbox/state.h"

/* Handles one batch, if any record is due. It fails only for the trouble of the whole inbox. */
bool inbox_round(struct inbox *inbox, struct error *err);
