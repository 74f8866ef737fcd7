// Derivatives of the ops that are more than one linear move.
#pragma once

#include "op.h"

namespace tensormove {

// What backward knows of a tensor argument without keeping its data.
struct Operand {
  std::vector<c10::SymInt> sizes;
  at::ScalarType dtype = at::ScalarType::Undefined;
  bool channels_last = false;
};

// All vectors are indexed by an argument's position in the schema.
struct Backward {
  Tensor grad;
  Stack args; // None for each tensor that was not saved
  const std::vector<Operand> &operands;
  std::vector<bool> needed;
};

struct Forward {
  Stack args;       // without their tangents
  Tensors tangents; // undefined where an argument has none
};

namespace derivatives {

Tensors window_partition(const Backward &backward);
Tensors window_merge(const Backward &backward);
Tensors seqlen2spatial(const Backward &backward);
Tensors spatial2seqlen(const Backward &backward);

Tensors shift_append(const Backward &backward);
Tensor shift_append_copying(Stack args);

Tensors temporal_interlace(const Backward &backward);
Tensor temporal_interlace_tangent(const Forward &forward);
Tensors temporal_interlace_backward_composition(Arguments args);

} // namespace derivatives
} // namespace tensormove
