/* For a build without CUDA's headers. */
#include "client/feedctl/feedctl.h"

int check_gpu(int device, bool as_json)
{
    return complain("", "this feedd was built without CUDA's headers", EXIT_FAILURE);
}
