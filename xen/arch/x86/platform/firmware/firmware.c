/* What the firmware and the boot loader said about the machine. It never changes after boot. */
#include "arch/x86/platform/firmware/firmware.h"

struct firmware_info firmware;
