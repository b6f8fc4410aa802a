/* Lets libFuzzer write the scripts that test_mm_random.c draws at random. */
#include "mm_script.h"
#include "mm_world.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (!frame_count)
        world_start();
    script_run(bytes, size);
    return 0;
}
