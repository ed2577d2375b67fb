/* Finds a message in the text of a .proto file. */
#pragma once

#include "avro/wire.h"

/* Writes its place as a frame has it. `name` is its full one, or lacks the package. False if there is none.
 */
bool protobuf_put_indexes(struct slice file, struct slice name, struct output *out);

bool protobuf_skip_indexes(struct slice *rest);
