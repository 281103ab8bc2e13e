/* How the command takes signals. */
#include "driver/command/command.h"

#include <signal.h>
#include <unistd.h>

/* The main thread holds signals while it publishes files. The kernel would then give them to
 * another thread, such as one of MPI's or the GPU driver's, and end the process half way. */
static void end_on_main_thread(int number)
{
    if (gettid() == getpid())
        signal(number, SIG_DFL);
    tgkill(getpid(), getpid(), number);
}

void og_prepare_signals(void)
{
    /* A limit on file sizes is then an error with a message, as a full disk is. */
    signal(SIGXFSZ, SIG_IGN);

    static const int endings[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    const struct sigaction redirect = {.sa_handler = end_on_main_thread, .sa_flags = SA_RESTART};
    for (int i = 0; i < OG_COUNT(endings); i++) {
        struct sigaction inherited;
        if (sigaction(endings[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaction(endings[i], &redirect, NULL);
    }
}
