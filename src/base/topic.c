#include "base/topic.h"

#include <ctype.h>

bool topic_name_is_legal(struct slice name)
{
    if (name.size == 0 || name.size > TOPIC_NAME_MAX)
        return false;
    for (size_t i = 0; i < name.size; i++) {
        char c = name.data[i];
        if (!isascii(c) || !(isalnum((unsigned char)c) || c == '.' || c == '_' || c == '-'))
            return false;
    }
    return !slice_equal(name, slice_of(".")) && !slice_equal(name, slice_of(".."));
}
