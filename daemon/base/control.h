/* What the supervisor and its engines agree on, besides their messages. */
#pragma once

/* An engine is this program, with this flag and no other. */
#define ENGINE_FLAG "--engine"

/* Where an engine finds its connection to the supervisor. */
#define ENGINE_CONTROL_FD 3

/* An engine exits within this time after its connection closes, unless it is frozen. */
#define ENGINE_EXIT_SECONDS 5
