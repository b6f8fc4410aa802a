/* A 32-bit program that asks for its process id in both ways that it has, and names them. */
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Linux patches the CPU's own instruction into the start of the vDSO's entry. */
static const char *instruction_at(const void *entry)
{
    if (memmem(entry, 16, "\x0f\x34", 2))
        return "sysenter";
    return memmem(entry, 16, "\x0f\x05", 2) ? "syscall" : "int80";
}

int main(void)
{
    const void *entry = (const void *)getauxval(AT_SYSINFO);
    long by_gate = SYS_getpid, by_vdso = SYS_getpid;

    asm volatile("int $0x80" : "+a"(by_gate));
    asm volatile("call *%1" : "+a"(by_vdso) : "r"(entry));
    printf("int80 %s\n", instruction_at(entry));
    return by_gate != getpid() || by_vdso != getpid();
}
