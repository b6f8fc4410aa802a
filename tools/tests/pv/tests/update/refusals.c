/* Live updates that must not happen. After each refusal the same image runs on. */
#include "test.h"

/* As docs/update.md gives a line of a schema. */
struct schema_line {
    char name[40];
    uint32_t role, version_or_width, count, stride;
    uint64_t value;
};

static void seal(void *image)
{
    struct update_header *header = header_of(image);
    uint32_t remainders[256], crc = ~0U;

    for (uint32_t byte = 0; byte < ARRAY_SIZE(remainders); byte++) {
        remainders[byte] = byte;
        for (unsigned int bit = 0; bit < 8; bit++)
            remainders[byte] = remainders[byte] >> 1 ^ (remainders[byte] & 1 ? 0xedb88320 : 0);
    }
    header->checksum = 0;
    for (uint32_t i = 0; i < header->file_size; i++)
        crc = crc >> 8 ^ remainders[(crc ^ ((uint8_t *)image)[i]) & 0xff];
    header->checksum = ~crc;
}

static struct schema_line *line_named(void *image, const char *name)
{
    struct schema_line *lines = (void *)((char *)image + header_of(image)->schema);

    for (size_t i = 0; i < header_of(image)->schema_size / sizeof(*lines); i++) {
        if (!memcmp(lines[i].name, name, strlen(name) + 1))
            return &lines[i];
    }
    fail("pv: # the schema has no %s\n", name);
    end_test();
}

static void expect_refusal(struct update_request request, long error, const char *words)
{
    uint64_t updates = update_status().updates, free = settled_free_pages();

    for (enum update_operation op = UPDATE_DRY_RUN; op <= UPDATE_GO; op++) {
        EXPECT_EQ(update_op(op, &request), error);
        if (!contains(request.problem, words, strlen(words)))
            fail("pv: # expected \"%s\", got \"%s\"\n", words, request.problem);
    }
    EXPECT_EQ(update_status().updates, updates);
    EXPECT_EQ(settled_free_pages(), free);
}

TEST(update_refuses_damaged_images, .place = WITH_IMAGES)
{
    char *image = next_image();
    struct update_request request = request_for(image);

    request.image_size--;
    expect_refusal(request, -XEN_ENOEXEC, "truncated");
    request.image_size = 100;
    expect_refusal(request, -XEN_ENOEXEC, "too short");
    request = (struct update_request){ .image = (uint64_t)image_start, .image_size = 10000 };
    expect_refusal(request, -XEN_ENOEXEC, "not Xenolith");
    request.image = UNMAPPED;
    expect_refusal(request, -XEN_EFAULT, "caller's memory");

    image[header_of(image)->file_size - 1] ^= 1;
    expect_refusal(request_for(image), -XEN_ENOEXEC, "checksum");
    image[header_of(image)->file_size - 1] ^= 1;

    header_of(image)->schema += 1 << 30;
    expect_refusal(request_for(image), -XEN_ENOEXEC, "sizes");
    header_of(image)->schema -= 1 << 30;
}

static void expect_unreadable_with(void *place, uint8_t change, const char *words)
{
    uint32_t checksum = header_of(next_image())->checksum;

    *(uint8_t *)place ^= change;
    seal(next_image());
    expect_refusal(request_for(next_image()), -XEN_EOPNOTSUPP, words);
    *(uint8_t *)place ^= change;
    header_of(next_image())->checksum = checksum;
}

/* The first two are found before the pause, and the others in it. */
TEST(update_refuses_an_image_that_cannot_read_the_records, .place = WITH_IMAGES)
{
    void *image = next_image();

    expect_unreadable_with(&line_named(image, "vcpu.pv")->version_or_width, 0x40, "\"vcpu.pv\"");
    expect_unreadable_with(&line_named(image, "FRAME_PINNED")->value, 0x80, "FRAME_PINNED");
    expect_unreadable_with(line_named(image, "regs.rip")->name, 0x20, "no room for regs.rip");
    expect_unreadable_with(line_named(image, "vcpu.fpu")->name, 0x20, "does not know \"vcpu.fpu");
}

static void claim_all_but(const struct guest *guest, uint64_t pages)
{
    MUST(reservation_op(XENMEM_claim_pages, guest->id, NULL, 0, 0));
    MUST(reservation_op(XENMEM_claim_pages, guest->id, NULL, DOMU_PAGES + free_pages() - pages, 0));
}

/* Offers more than `pages`, a step at a time, and gives the last offer that was too little. */
static uint64_t offer_until_enough(const struct guest *guest, uint64_t pages, uint64_t step)
{
    struct update_request request = request_for(next_image());

    for (;; pages += step) {
        claim_all_but(guest, pages + step);
        if (update_op(UPDATE_DRY_RUN, &request) != -XEN_ENOMEM)
            return pages;
    }
}

/* The first update that is let through has the least to spare. */
TEST(update_refuses_while_memory_is_short, .place = WITH_IMAGES)
{
    struct xen_domctl limit = { .u.max_mem.max_memkb = 1UL << 32 };
    struct guest *guest = create_guest(yield);

    MUST(domctl(XEN_DOMCTL_max_mem, guest->id, &limit));
    claim_all_but(guest, 100);
    expect_refusal(request_for(next_image()), -XEN_ENOMEM, "too little memory");
    offer_until_enough(guest, offer_until_enough(guest, 0, 512), 64);

    uint64_t claimed = guest_info(guest).outstanding_pages;

    update();
    EXPECT_NE(claimed, 0);
    EXPECT_EQ(guest_info(guest).outstanding_pages, claimed);
}

TEST(update_refuses_during_a_migration, .place = WITH_IMAGES)
{
    struct guest *guest = create_guest(yield);

    track_guest(guest, true);
    expect_refusal(request_for(next_image()), -XEN_EBUSY, "is being migrated");
    track_guest(guest, false);
    update();
    track_guest(guest, true);
    control_guest(guest, XEN_DOMCTL_unpausedomain);
    finish_guest(guest);
}

TEST(update_is_no_part_of_a_multicall, .place = WITH_IMAGES)
{
    struct update_request request = request_for(next_image());
    struct multicall_entry call = { .op = UPDATE_HYPERCALL,
                                    .args = { UPDATE_GO, (uint64_t)&request } };

    MUST(HYPERCALL(multicall, &call, 1));
    EXPECT_EQ(call.result, -XEN_EINVAL);
}

TEST(dry_run_of_an_update_changes_nothing, .place = WITH_IMAGES)
{
    struct update_request request = request_for(next_image());
    struct update_status before = update_status();
    uint64_t free = settled_free_pages();
    uint32_t log = read_log();

    MUST(update_op(UPDATE_DRY_RUN, &request));

    struct update_status after = update_status();

    EXPECT_EQ(memcmp(&request.offered, &header_of(next_image())->identity, sizeof(request.offered)),
              0);
    EXPECT_EQ(memcmp(&before, &after, sizeof(before)), 0);
    EXPECT_EQ(settled_free_pages(), free);
    EXPECT_EQ(read_log(), log);
}

TEST(only_dom0_may_update, .place = IN_DOMU, .xenolith_only = OWN_INTERFACE)
{
    struct update_request request = { 0 };

    for (enum update_operation op = UPDATE_STATUS; op <= UPDATE_GO + 1; op++)
        EXPECT_EQ(update_op(op, &request), -XEN_EPERM);
}
