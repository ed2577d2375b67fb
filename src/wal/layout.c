#include "wal/layout.h"

#include "wal/encoding.h"

struct layout *layout_new(struct arena *arena, size_t count)
{
    struct layout *layout = arena_array(arena, struct layout, 1);
    *layout = (struct layout){ arena_array(arena, struct layout_column, count), .count = count };
    return layout;
}

bool layout_name_column(struct pg *pg, struct arena *arena, struct layout_column *column,
                        struct pgoutput_column logged, struct error *err)
{
    column->type = logged.type;
    column->logged_name = arena_copy(arena, slice_of(logged.name)).data;
    column->name = encoding_read_name(pg, arena, column->logged_name, err);
    return column->name != NULL;
}
