#include "ir/sharding/exchange.h"

const char *og_exchange_name(const og_exchange *exchange)
{
    if (exchange->mesh_axis < 0)
        return "transfer";
    if (exchange->halo || exchange->takes_maximum)
        return exchange->halo ? "halo" : "all_maximum";
    bool splits = exchange->to->shares[exchange->mesh_axis] >= 0;
    if (exchange->from->shares[exchange->mesh_axis] == OG_PARTIAL_SHARE)
        return splits ? "reduce_scatter" : "all_reduce";
    return splits ? "all_to_all" : "all_gather";
}

bool og_is_all_reduce(const og_exchange *exchange)
{
    int axis = exchange->mesh_axis;
    return axis >= 0 && exchange->from->shares[axis] == OG_PARTIAL_SHARE &&
           exchange->to->shares[axis] == OG_BROADCAST_SHARE;
}
