#pragma once

#include "client/lib/slots.h"
