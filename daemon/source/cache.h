/* Forwards to the disk cache, for the callers that still pass its folder's path. */
#pragma once

#include "source/room.h"
