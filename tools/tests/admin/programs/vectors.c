/* Two processes keep their own values in all AVX registers while they sleep, again and again. */
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define ROUNDS        300
#define EACH_REGISTER ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"

static int registers_survive_a_sleep(void)
{
    const struct timespec pause = { .tv_nsec = 3000000 };
    char before[16 * 32], after[sizeof(before)];
    long call = SYS_nanosleep;

    for (size_t half = 0; half < sizeof(before); half += sizeof(before) / 2)
        if (getrandom(before + half, sizeof(before) / 2, GRND_INSECURE) < 0)
            return 0;
    asm volatile(EACH_REGISTER "vmovdqu 32 * \\n(%1), %%ymm\\n\n.endr\n"
                               "syscall\n" EACH_REGISTER "vmovdqu %%ymm\\n, 32 * \\n(%2)\n.endr"
                 : "+a"(call)
                 : "r"(before), "r"(after), "D"(&pause), "S"(NULL)
                 : "rcx", "r11", "memory");
    return !memcmp(before, after, sizeof(before));
}

int main(void)
{
    pid_t child = fork();
    int status = 0;

    for (int round = 0; round < ROUNDS; round++) {
        if (!registers_survive_a_sleep()) {
            printf("changed in round %d\n", round);
            return 1;
        }
    }
    if (child)
        wait(&status);
    return child < 0 || status;
}
