#include "ir/sharding/exchange.h"

const char *og_exchange_name(const og_exchange *exchange)
{
    if (exchange->mesh_axis < 0)
        return "transfer";
    bool splits = exchange->to->shares[exchange->mesh_axis] >= 0;
    if (exchange->from->shares[exchange->mesh_axis] == OG_PARTIAL_SHARE)
        return splits ? "reduce_scatter" : "all_reduce";
    return splits ? "all_to_all" : "all_gather";
}
