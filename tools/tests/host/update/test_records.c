/* The records of a live update between images whose structures differ, and damaged ones. */
#include "common/records/stream.h"
#include "fuzz.h"
#include "lib/formats/crc32.h"
#include "test.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

/* One kind as an older and a newer image have it. The stream is made to give the other's name. */
struct older {
    uint16_t grows;
    uint64_t shrinks;
    uint32_t goes, counter;
    uint8_t list[4];
    char *pointer;
};

struct newer {
    char *pointer;
    struct {
        uint64_t other;
        uint16_t value;
    } list[3];
    uint32_t comes;
    uint8_t shrinks;
    uint64_t grows;
};

RECORD_SCHEMA(older_kind) = {
    KIND("test.older", 1),
    FIELD(struct older, grows),
    FIELD(struct older, shrinks),
    FIELD(struct older, goes),
    STATISTIC(struct older, counter),
    FIELD_ARRAY(struct older, list),
    ADDRESS(struct older, pointer),
    CONSTANT_AS("agreed", 7),
};

RECORD_SCHEMA(newer_kind) = {
    KIND("test.newer", 1),
    ADDRESS(struct newer, pointer),
    SCHEMA_EACH(ROLE_FIELD, "list", offsetof(struct newer, list[0].value),
                MEMBER(struct newer, list), uint16_t),
    FIELD(struct newer, comes),
    FIELD(struct newer, shrinks),
    FIELD(struct newer, grows),
    CONSTANT_AS("agreed", 7),
};

static uint32_t variable;

RECORD_SCHEMA(test_variables) = { VARIABLES("test", 1), VARIABLE(variable) };

static char old_ram[16], new_ram[16];
static struct older object;
static uint8_t *stream;
static size_t size;
static struct misfit misfit;

static void save(void)
{
    record_put(older_kind, 3, 5, &object);
    record_put(older_kind, 4, 0, &(struct older){ 0 });
}

static struct schema_line *line_for(const struct schema_line *own)
{
    return (struct schema_line *)stream_schema(stream).lines + (own - own_schema().lines);
}

static void resize_stream(void)
{
    void *resized = realloc(stream, size);

    CHECK(resized);
    stream = resized;
}

static void write_as_older(struct older value)
{
    object = value;
    size = stream_measure(save);
    resize_stream();
    stream_write(stream, save, old_ram);
    strcpy(line_for(older_kind)->name, "test.newer");
    strcpy(line_for(newer_kind)->name, "test.gone");
}

static void check_refused(const char *cause)
{
    CHECK(!stream_open(stream, size, new_ram, &misfit));
    CHECK_STR(misfit.text, cause);
    CHECK(!taking_over());
}

TEST(fields_are_matched_by_name_whatever_their_place_and_width)
{
    struct newer read = { .comes = 99, .grows = UINT64_MAX, .list[1].other = 11 };

    variable = 12;
    write_as_older((struct older){ 0xabcd, 200, 0, 77, { 1, 2, 3 }, &old_ram[9] });
    variable = 0;
    CHECK(stream_open(stream, size, new_ram, &misfit));
    stream_read_variables();
    CHECK_EQ(variable, 12);

    CHECK(!record_get(newer_kind, 3, 4, &read) && !record_get(newer_kind, 4, 0, &read));
    CHECK(record_get(newer_kind, 3, 5, &read));
    CHECK_EQ(read.grows, 0xabcd);
    CHECK_EQ(read.shrinks, 200);
    CHECK_EQ(read.comes, 99);
    CHECK_EQ(read.list[2].value, 3);
    CHECK_EQ(read.list[1].other, 11);
    CHECK_EQ(read.pointer, &new_ram[9]);

    CHECK(record_get(newer_kind, 4, 0, &read) && !read.pointer);
    CHECK(!record_get(newer_kind, 4, 0, &read));
    CHECK(!stream_close());
}

TEST(records_that_nobody_read_are_named)
{
    write_as_older((struct older){ 0 });
    CHECK(stream_open(stream, size, new_ram, &misfit));
    stream_read_variables();
    CHECK_STR(stream_close(), "test.newer");
}

TEST(nothing_but_zeros_and_statistics_may_be_dropped)
{
    write_as_older((struct older){ .shrinks = 256 });
    check_refused("it has no room for shrinks of \"test.newer\"");
    write_as_older((struct older){ .goes = 1 << 24 });
    check_refused("it has no room for goes of \"test.newer\"");
    write_as_older((struct older){ .list[3] = 1 });
    check_refused("it has no room for list of \"test.newer\"");
}

TEST(unknown_variables_may_be_dropped_while_they_are_zero)
{
    for (variable = 0; variable < 2; variable++) {
        write_as_older((struct older){ 0 });
        strcpy(line_for(test_variables)->name, "later");
        CHECK_EQ(stream_is_readable(stream, size, own_schema(), &misfit), !variable);
    }
}

TEST(other_kinds_versions_and_constants_are_refused)
{
    write_as_older((struct older){ 0 });
    strcpy(line_for(older_kind)->name, "later");
    check_refused("it does not know \"later\"");

    write_as_older((struct older){ 0 });
    line_for(older_kind)->version = 2;
    check_refused("it does not read version 2 of \"test.newer\"");

    write_as_older((struct older){ 0 });
    line_for(&older_kind[ARRAY_SIZE(older_kind) - 1])->constant = 8;
    check_refused("it has 0x7 for agreed of \"test.newer\", not 0x8");
}

TEST(records_beyond_the_end_are_refused)
{
    write_as_older((struct older){ 0 });
    line_for(older_kind)->first_record = size - 1;
    check_refused("they are damaged");

    write_as_older((struct older){ 0 });
    size--;
    check_refused("they are damaged");
}

/* Of two with one name, only the first would ever be read. */
TEST(every_name_in_the_schema_is_whole_and_unique)
{
    struct schema schema = own_schema();

    CHECK(schema.count <= MAX_SCHEMA_LINES);
    for (size_t i = 0, kind = 0; i < schema.count; i++) {
        const struct schema_line *line = &schema.lines[i];

        kind = line_is_kind(line) ? i : kind;
        CHECK(memchr(line->name, 0, sizeof(line->name)));
        CHECK_EQ(i == kind ? schema_find_kind(schema, line) : schema_find_field(schema, kind, line),
                 i);
    }
}

TEST(checksum_is_zlibs)
{
    static const uint8_t text[] = "an image, in two parts";

    CHECK_EQ(crc32_add(crc32_add(0, text, 9), text + 9, sizeof(text) - 9),
             crc32(0, text, sizeof(text)));
}

static void damage_lines(struct schema_line *lines, size_t count)
{
    for (unsigned int changes = choose(4); changes > 0; changes--) {
        struct schema_line *line = &lines[(choose(256) << 8 | choose(256)) % count];

        switch (choose(5)) {
        case 0:
            line->role = choose(8);
            break;
        case 1:
            line->width = choose_number();
            break;
        case 2:
            line->count = choose_number();
            break;
        case 3:
            line->first_record += choose_number();
            break;
        default:
            damage(line, sizeof(*line));
        }
    }
}

/* Into an object of just the size that the kind's own fields span, so that ASan sees an overrun. */
static void read_kind(struct schema schema, size_t kind, uint32_t owner)
{
    size_t span = 0;

    for (size_t i = kind + 1; i < schema_end_of_kind(schema, kind); i++) {
        const struct schema_line *field = &schema.lines[i];

        if (field->role != ROLE_CONSTANT)
            span =
                MAX(span, field->place + (size_t)(field->count - 1) * field->stride + field->width);
    }

    void *into = malloc(MAX(span, 1));

    for_each_record (index, &schema.lines[kind], owner)
        CHECK(record_get(&schema.lines[kind], owner, index, into));
    free(into);
}

/* The old image reads a schema from a file, and the new one a stream. Both are damaged here. */
void fuzz_run(void)
{
    static struct schema_line offered[MAX_SCHEMA_LINES];
    struct schema own = own_schema();

    write_as_older((struct older){ .grows = choose_number(), .shrinks = choose(256) });
    memcpy(offered, own.lines, own.count * sizeof(*offered));
    damage_lines(offered, own.count);
    stream_is_readable(stream, size, (struct schema){ offered, own.count - choose(4) }, &misfit);

    damage_lines(line_for(older_kind), ARRAY_SIZE(older_kind));
    damage_lines(line_for(own.lines), own.count);
    if (rarely())
        damage(stream, sizeof(struct stream_header));
    if (rarely()) {
        size = 1 + choose_number() % size;
        resize_stream();
        if (size >= sizeof(struct stream_header))
            ((struct stream_header *)stream)->size = size;
    }

    if (!stream_open(stream, size, new_ram, &misfit))
        return;
    for (size_t kind = 0; kind < own.count; kind = schema_end_of_kind(own, kind)) {
        for (uint32_t owner = 0; owner < 5 && own.lines[kind].role == ROLE_KIND; owner++)
            read_kind(own, kind, owner);
    }
    record_get(test_variables, 0, 0, NULL);
    stream_close();
}

TEST(damaged_schemas_and_streams_are_read_within_their_bounds)
{
    fuzz_seeded(200, 256);
}
