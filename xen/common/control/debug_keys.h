#include "common/console/debug_keys.h"
