#include "observe/figures.h"

struct schema_figures *schema_figures_new(void)
{
    struct arena *arena = arena_new();
    struct schema_figures *figures = arena_array(arena, struct schema_figures, 1);
    figures->arena = arena;
    figures->holders = 1;
    return figures;
}

struct schema_figures *schema_figures_share(struct schema_figures *figures)
{
    if (figures)
        figures->holders++;
    return figures;
}

void schema_figures_free(struct schema_figures *figures)
{
    if (figures && --figures->holders == 0)
        arena_free(figures->arena);
}
