#include "observe/json.h"

#include "base/text.h"

json_t *json_printable(const char *text)
{
    scoped(char) printable = text ? text_printable(slice_of(text)) : NULL;
    return printable ? json_string(printable) : json_null();
}

json_t *json_known(double figure)
{
    json_int_t whole = (json_int_t)figure;
    return figure < 0 ? json_null() : (double)whole == figure ? json_integer(whole) : json_real(figure);
}

char *json_finish(json_t *value)
{
    char *text = must(json_dumps(value, JSON_COMPACT | JSON_REAL_PRECISION(9)));
    json_decref(value);
    return text;
}
