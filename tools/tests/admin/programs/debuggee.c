/* Something for a debugger to stop and to watch. */
static volatile int written, only_read = 7;

static void first(void)
{
    written = 41;
    written = 42;
}

static int second(void)
{
    return only_read;
}

int main(void)
{
    first();
    return second() - 7;
}
