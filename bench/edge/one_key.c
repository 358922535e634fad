/* The context that a core needs, so that it is counted in the core's RAM. */

#include "sm4_edge.h"

sm4_key key;
