#include <stdlib.h>
#include <string.h>

#include "unit.h"

static Suite *suite;

void unit_register(const char *file, const TTest *test, int runs)
{
    static const char *current_file = "";
    static TCase *current;
    if (!suite)
        suite = suite_create("outboxd");
    if (strcmp(current_file, file) != 0) {
        current_file = file;
        current = tcase_create(file);
        tcase_set_timeout(current, 60);
        suite_add_tcase(suite, current);
    }
    tcase_add_loop_test(current, test, 0, runs);
}

int main(void)
{
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
