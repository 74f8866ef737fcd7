// For each op: turn its arguments into C structs, allocate its result and call the C function.
// Arguments are read by their position in the schema (library.cpp).
#pragma once

#include "call.h"

namespace tensormove::kernels {

void roll(Call &call);
void fftshift(Call &call);
void ifftshift(Call &call);
void shift(Call &call);
void group_shift(Call &call);

void tin_shift(Call &call);
void tin_shift_backward(Call &call);
void temporal_shift(Call &call);
void temporal_interlace(Call &call);
void temporal_interlace_backward(Call &call);

void batch_to_space(Call &call);
void space_to_batch(Call &call);
void depth_to_space(Call &call);
void space_to_depth(Call &call);
void pixel_shuffle(Call &call);
void pixel_unshuffle(Call &call);

void window_partition(Call &call);
void window_merge(Call &call);
void seqlen2spatial(Call &call);
void spatial2seqlen(Call &call);

void roll_inplace(Call &call);
void shift_inplace(Call &call);
void shift_append_inplace(Call &call);
void temporal_shift_inplace(Call &call);

} // namespace tensormove::kernels
