/* The plan of the arithmetic kernels. The output is a list of lines, along which every operand has
 * one stride. A GPU thread takes a bundle of TM_BUNDLE elements of a line. */
#ifndef TM_CORE_LINES_H
#define TM_CORE_LINES_H

#include "core/map.h"
#include "core/reals.h"

enum { TM_BUNDLE = 8 }; /* one word of the narrowest float */

typedef struct {
  int64_t rows, length;
  int axes; /* that a line spans; 0 if it is one element */
  int64_t stride[TM_OPERANDS];
  /* A bundle's elements are `lanes` apart. That is 1 where fp32 arithmetic starts on words;
   * elsewhere neighbouring threads take neighbouring elements, so that their narrow accesses
   * coalesce. */
  tm_divider lanes;
  tm_divider bundles; /* in a line */
  bool packed;        /* every bundle is whole aligned words, or one number, in every operand */
} tm_lines;

typedef struct {
  int64_t first; /* element within the line */
  int count;
} tm_bundle;

TM_INLINE tm_bundle tm_bundle_at(const tm_lines *lines, int64_t bundle) {
  const int lanes = (int)lines->lanes.size;
  const int64_t first = lanes == 1
                            ? bundle * TM_BUNDLE
                            : bundle + tm_divide(bundle, &lines->lanes) * (TM_BUNDLE - 1) * lanes;
  const int left = (int)tm_clamp(lines->length - first, 0, (int64_t)TM_BUNDLE * lanes);
  const tm_bundle result = {first, tm_divide_small(left + lanes - 1, lines->lanes.small)};
  return result;
}

/* A sum or product of two fp32 numbers, made in fp64 and then rounded, is the fp32 result. */
TM_INLINE double tm_rounded(double value, bool wide) { return wide ? value : (float)value; }

/* The arithmetic of one element, given the address of each operand that the map has. */
TM_INLINE void tm_combine(const tm_map *map, char *const *at) {
  const bool wide = tm_is_double(map);
  double term[TM_OPERANDS];
  for (int i = TM_SOURCE; i < TM_OPERANDS; i++)
    term[i] = map->data[i] ? tm_rounded(tm_load_real(at[i], map->dtype[i]), wide) : 0;
  double value = term[TM_SOURCE];
  if (map->data[TM_SCALE]) value = tm_rounded(tm_times(value, term[TM_SCALE]), wide);
  if (map->data[TM_BIAS]) value = tm_rounded(value + term[TM_BIAS], wide);
  if (map->data[TM_RESIDUAL]) value += term[TM_RESIDUAL];
  if (wide) value = tm_ready_to_store(value, map->dtype[TM_OUT]);
  tm_store_real(at[TM_OUT], map->dtype[TM_OUT], value);
}

/* Plans lines of `length` elements of the first `axes` axes, that start at multiples of `grain`.
 * The caller finds the source itself, so that is not part of `packed`. */
void tm_plan_line_parts(tm_lines *lines, const tm_move *move, int axes, int64_t length,
                        int64_t grain);

/* Plans lines that are as long as they can be. */
void tm_plan_lines(tm_lines *lines, const tm_move *move);

#endif
