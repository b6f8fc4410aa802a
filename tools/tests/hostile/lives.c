/*
 * Runs in a Linux dom0.  It builds one small domain after another, each of which makes random
 * hypercalls until it has made its share, crashes or stalls.
 *
 * Usage: lives KERNEL ENTRY FIRST-SEED CALLS DOM0-FRAME NEIGHBOURS-FRAME
 *
 * KERNEL is the PV test guest, and ENTRY the address of its live_at_random().
 */
#define XC_WANT_COMPAT_MAP_FOREIGN_API
#include <err.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xenctrl.h>
#include <xenguest.h>

#include "../pv/tests/stress/random-calls.h"

#define MEMORY_MIB  8
#define POLL_US     10000
#define START_POLLS 3000
#define STALL_POLLS 3

#define MUST(call) ((call) == 0 ? (void)0 : err(1, #call))

static xc_interface *xen;

static uint32_t create_domain(void)
{
    uint32_t id = 0;
    struct xen_domctl_createdomain settings = {
        .max_vcpus = 2,
        .max_evtchn_port = 1023,
        .max_grant_frames = 4,
        .max_maptrack_frames = 1,
        .grant_opts = XEN_DOMCTL_GRANT_version(1),
    };

    MUST(xc_domain_create(xen, &id, &settings));
    MUST(xc_domain_max_vcpus(xen, id, settings.max_vcpus));
    MUST(xc_domain_setmaxmem(xen, id, (MEMORY_MIB + 1) << 10));
    return id;
}

/* The guest takes the page after start_info as its mailbox.  The builder means it for xenstore. */
static struct mailbox *load_kernel(uint32_t id, const char *kernel)
{
    struct xc_dom_image *image = xc_dom_allocate(xen, "", "");
    struct mailbox *box;

    MUST(image == NULL);
    MUST(xc_dom_kernel_file(image, kernel));
    MUST(xc_dom_boot_xen_init(image, xen, id));
    MUST(xc_dom_parse_image(image));
    MUST(xc_dom_mem_init(image, MEMORY_MIB));
    MUST(xc_dom_boot_mem_init(image));
    MUST(xc_dom_build_image(image));
    MUST(xc_dom_boot_image(image));
    box = xc_map_foreign_range(xen, id, XC_PAGE_SIZE, PROT_READ | PROT_WRITE,
                               xc_dom_p2m(image, image->start_info_pfn + 1));
    MUST(box == NULL);
    xc_dom_release(image);
    return box;
}

static uint64_t await_stall(const struct mailbox *box)
{
    uint64_t calls = 0;

    for (int polls_left = START_POLLS; polls_left; polls_left--) {
        usleep(POLL_US);
        if (calls_made(box) > calls) {
            calls = calls_made(box);
            polls_left = STALL_POLLS;
        }
    }
    return calls;
}

static uint64_t run_one_life(const char *kernel, const struct mailbox *orders)
{
    uint32_t id = create_domain();
    struct mailbox *box = load_kernel(id, kernel);
    uint64_t calls;

    *box = *orders;
    box->value[OWN_ID] = id;
    MUST(xc_domain_unpause(xen, id));
    calls = await_stall(box);
    MUST(munmap(box, XC_PAGE_SIZE));
    MUST(xc_domain_destroy(xen, id));
    return calls;
}

static uint64_t number(const char *text)
{
    return strtoull(text, NULL, 0);
}

int main(int argc, char **argv)
{
    struct mailbox orders = { 0 };
    uint64_t calls = 0, lives = 0;

    if (argc != 7)
        errx(2, "see the head of lives.c for the arguments");
    xen = xc_interface_open(NULL, NULL, 0);
    MUST(xen == NULL);
    orders.entry = (void (*)(void))number(argv[2]);
    orders.value[DOM0_FRAME] = number(argv[5]);
    orders.value[NEIGHBOURS_FRAME] = number(argv[6]);
    while (calls < number(argv[4])) {
        orders.value[SEED] = number(argv[3]) + lives++;
        calls += run_one_life(argv[1], &orders);
        if (lives > 10 + calls / 20)
            errx(1, "the domains make hardly any calls");
    }
    printf("%lu calls in %lu lives\n", calls, lives);
    return 0;
}
