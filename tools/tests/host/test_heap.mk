test_heap_SOURCES := common/mem/heap.c common/mem/free_blocks.c common/mem/objects.c common/mem/early_heap.c lib/options.c lib/string.c
