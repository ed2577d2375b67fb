#include "observe/status.h"

void status_post(struct status_board *board, const struct status *status)
{
    pthread_mutex_lock(&board->mutex);
    board->status = *status;
    pthread_mutex_unlock(&board->mutex);
}

void status_read(struct status_board *board, struct status *status)
{
    pthread_mutex_lock(&board->mutex);
    *status = board->status;
    pthread_mutex_unlock(&board->mutex);
}
