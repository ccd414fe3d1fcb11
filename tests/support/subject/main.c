/* A command for keel watch to watch.
 *
 *     subject signals [apart]    prints the number of each signal; SIGTERM ends it with code 7
 *     subject hold MIB           holds that memory until its input ends
 *     subject share MIB          the same, and forks two children that share it
 *     subject burn MILLISECONDS  uses that much processor time
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static int print_signals(void) {
    static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGTERM};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        sigaddset(&set, numbers[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    printf("ready %d:", getpid());
    for (int number; fflush(stdout) == 0 && sigwait(&set, &number) == 0 && number != SIGTERM;)
        printf(" %d", number);
    puts(" end");
    return 7;
}

static int hold(size_t bytes, int children) {
    if (mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1,
             0) == MAP_FAILED)
        return 1;
    while (children-- > 0 && fork() > 0)
        continue;
    while (getchar() != EOF)
        continue;
    return 0;
}

int main(int count, char **arguments) {
    const char *argument = count > 2 ? arguments[2] : "";
    if (count < 2 || (strcmp(argument, "apart") == 0 && setpgid(0, 0) != 0))
        return 2;
    if (strcmp(arguments[1], "signals") == 0)
        return print_signals();
    long amount = strtol(argument, NULL, 10);
    if (strcmp(arguments[1], "hold") == 0 || strcmp(arguments[1], "share") == 0)
        return hold((size_t)amount << 20, *arguments[1] == 's' ? 2 : 0);
    while (clock() < amount * (CLOCKS_PER_SEC / 1000))
        continue;
    return 0;
}
