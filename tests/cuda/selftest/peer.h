/* A second process, which answers each message on its standard input with another. */
#pragma once

#include "tests/cuda/api.h"

enum verb {
    PEER_SET_DEVICE, /* `value` is its number */
    PEER_EXPORT,
    PEER_OPEN,  /* answers with the address */
    PEER_WRITE, /* `value`, to the first byte */
    PEER_READ,
    PEER_CLOSE,
};

struct message {
    enum verb verb;
    int result;
    uint64_t value;
    CUipcMemHandle handle;
};
