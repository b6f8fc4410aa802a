test_heap_SOURCES := common/heap.c common/objects.c common/early_heap.c lib/options.c lib/string.c
