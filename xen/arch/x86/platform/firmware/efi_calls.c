/*
 * Forwards dom0's UEFI calls for time and variables. The firmware sees only the hypervisor's copies
 * of names and data. Capsule updates are refused.
 */
#include "arch/x86/platform/firmware/efi.h"
#include "arch/x86/space/long_buffer.h"
#include "common/port/guest_copy.h"

#define MAX_NAME_CHARS 1024
#define MAX_DATA_SIZE  MIB(1)

#define ADDRESS(place) ((uint64_t)&(place))

struct variable {
    uint16_t name[MAX_NAME_CHARS];
    uint8_t data[];
};

struct time_capabilities {
    uint32_t resolution, accuracy;
    uint8_t setting_clears_nanos;
};

static void get_time(struct xenpf_efi_runtime_call *call)
{
    struct time_capabilities capabilities = { 0 };

    call->status = efi_call(EFI_GET_TIME, ADDRESS(call->u.get_time.time), ADDRESS(capabilities));
    call->u.get_time.resolution = capabilities.resolution;
    call->u.get_time.accuracy = capabilities.accuracy;
    call->misc = capabilities.setting_clears_nanos ? XEN_EFI_GET_TIME_SET_CLEARS_NS : 0;
}

static void get_wakeup_time(struct xenpf_efi_runtime_call *call)
{
    uint8_t enabled = false, pending = false;

    call->status = efi_call(EFI_GET_WAKEUP_TIME, ADDRESS(enabled), ADDRESS(pending),
                            ADDRESS(call->u.get_wakeup_time));
    call->misc = enabled ? XEN_EFI_GET_WAKEUP_TIME_ENABLED : 0;
    call->misc |= pending ? XEN_EFI_GET_WAKEUP_TIME_PENDING : 0;
}

static void set_wakeup_time(struct xenpf_efi_runtime_call *call)
{
    bool enable = call->misc & XEN_EFI_SET_WAKEUP_TIME_ENABLE;
    bool keep_time = call->misc & XEN_EFI_SET_WAKEUP_TIME_ENABLE_ONLY;

    call->status =
        efi_call(EFI_SET_WAKEUP_TIME, enable, keep_time ? 0 : ADDRESS(call->u.set_wakeup_time));
}

static void query_variable_info(struct xenpf_efi_runtime_call *call)
{
    call->status = efi_call(EFI_QUERY_VARIABLE_INFO, call->u.query_variable_info.attr,
                            ADDRESS(call->u.query_variable_info.max_store_size),
                            ADDRESS(call->u.query_variable_info.remain_store_size),
                            ADDRESS(call->u.query_variable_info.max_size));
}

static int read_name(struct variable *variable, gva_t from)
{
    for (size_t i = 0; i < MAX_NAME_CHARS; i++) {
        if (copy_from_guest(&variable->name[i], gva_add(from, i * sizeof(uint16_t)),
                            sizeof(uint16_t)))
            return -XEN_EFAULT;
        if (!variable->name[i])
            return 0;
    }
    return -XEN_EINVAL;
}

static int get_variable(struct xenpf_efi_runtime_call *call, struct variable *variable, size_t room)
{
    size_t size = room;

    call->status = efi_call(EFI_GET_VARIABLE, ADDRESS(variable->name),
                            ADDRESS(call->u.get_variable.vendor_guid), ADDRESS(call->misc),
                            ADDRESS(size), ADDRESS(variable->data));
    call->u.get_variable.size = size;
    if (call->status != EFI_SUCCESS)
        return 0;
    return copy_to_guest(handle_gva(call->u.get_variable.data), variable->data, MIN(size, room));
}

static int set_variable(struct xenpf_efi_runtime_call *call, struct variable *variable, size_t room)
{
    if (call->u.set_variable.size > room)
        return -XEN_E2BIG;
    if (room && copy_from_guest(variable->data, handle_gva(call->u.set_variable.data), room))
        return -XEN_EFAULT;
    call->status = efi_call(EFI_SET_VARIABLE, ADDRESS(variable->name),
                            ADDRESS(call->u.set_variable.vendor_guid), call->misc, room,
                            ADDRESS(variable->data));
    return 0;
}

static int get_next_name(struct xenpf_efi_runtime_call *call, struct variable *variable)
{
    size_t room = MIN(call->u.get_next_variable_name.size, sizeof(variable->name)), size = room;

    call->status = efi_call(EFI_GET_NEXT_VARIABLE_NAME, ADDRESS(size), ADDRESS(variable->name),
                            ADDRESS(call->u.get_next_variable_name.vendor_guid));
    call->u.get_next_variable_name.size = size;
    if (call->status != EFI_SUCCESS)
        return 0;
    return copy_to_guest(handle_gva(call->u.get_next_variable_name.name), variable->name,
                         MIN(size, room));
}

static int call_about_variable(struct xenpf_efi_runtime_call *call)
{
    /* The arguments for getting and for setting have one layout. */
    bool is_listing = call->function == XEN_EFI_get_next_variable_name;
    size_t room = is_listing ? 0 : MIN(call->u.get_variable.size, MAX_DATA_SIZE);
    void *buffer;
    int error = long_buffer_take(sizeof(struct variable) + room, &buffer);

    if (error)
        return error;

    struct variable *variable = buffer;

    error = read_name(variable, is_listing ? handle_gva(call->u.get_next_variable_name.name)
                                           : handle_gva(call->u.get_variable.name));

    if (!error && is_listing)
        error = get_next_name(call, variable);
    else if (!error && call->function == XEN_EFI_get_variable)
        error = get_variable(call, variable, room);
    else if (!error)
        error = set_variable(call, variable, room);
    long_buffer_release();
    return error;
}

int efi_runtime_call(struct xenpf_efi_runtime_call *call)
{
    switch (call->function) {
    case XEN_EFI_get_time:
        get_time(call);
        return 0;
    case XEN_EFI_set_time:
        call->status = efi_call(EFI_SET_TIME, ADDRESS(call->u.set_time));
        return 0;
    case XEN_EFI_get_wakeup_time:
        get_wakeup_time(call);
        return 0;
    case XEN_EFI_set_wakeup_time:
        set_wakeup_time(call);
        return 0;
    case XEN_EFI_get_next_high_monotonic_count:
        call->status = efi_call(EFI_GET_NEXT_HIGH_COUNT, ADDRESS(call->misc));
        return 0;
    case XEN_EFI_query_variable_info:
        query_variable_info(call);
        return 0;
    case XEN_EFI_get_variable:
    case XEN_EFI_set_variable:
    case XEN_EFI_get_next_variable_name:
        return call_about_variable(call);
    default:
        return -XEN_EOPNOTSUPP;
    }
}
