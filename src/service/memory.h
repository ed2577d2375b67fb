/* Left alone, malloc keeps for each thread as much as that thread's largest backlog took. */
#pragma once

/* Call it before any thread is started. */
void memory_limit_slack(void);

/* Returns free pages to the system, every few seconds. One thread may call it, as often as it likes. */
void memory_give_back(void);
