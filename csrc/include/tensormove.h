/* tensormove: exact, one-pass data movement for strided tensors, on the CPU and on CUDA.
 *
 * Every function checks all of its arguments before it writes anything, and returns a status with
 * the cause in `context->message`. The library allocates nothing, keeps no mutable state, and never
 * prints or aborts. Calls from several threads are safe when each has its own context.
 *
 * Unless a function says otherwise, `out` has the shape and dtype of `input`, and must overlap
 * neither itself nor any input. Negative axes count from the end. Optional tensors may be NULL.
 */
#ifndef TENSORMOVE_H
#define TENSORMOVE_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TM_API __attribute__((visibility("default")))

enum {
  TM_MAX_AXES = 16,  /* axes in a call, after neighbours that the op leaves alone are merged */
  TM_MAX_TABLES = 8, /* tensor-valued shifts in a call */
  TM_MAX_SCRATCH = 16 << 20, /* bytes that an in-place op asks for */
  TM_MESSAGE_BYTES = 384
};

/* ---- Tensors ---- */

/* Pure moves need only an element's size, so every other dtype travels as TM_BYTES<size>. */
typedef enum tm_dtype {
  TM_BYTES1,
  TM_BYTES2,
  TM_BYTES4,
  TM_BYTES8,
  TM_BYTES16,
  TM_INT32,
  TM_INT64,
  TM_FLOAT16,
  TM_BFLOAT16,
  TM_FLOAT32,
  TM_FLOAT64
} tm_dtype;

/* A strided view of memory on the context's device. */
typedef struct tm_tensor {
  void *data; /* the first element, aligned to its size (TM_BYTES8 and TM_BYTES16: to half) */
  tm_dtype dtype;
  int rank;
  const int64_t *shape;
  const int64_t *strides; /* in elements, none negative */
} tm_tensor;

/* A list in host memory. Where one value per axis is wanted, a single value applies to all. */
typedef struct tm_ints {
  const int64_t *values;
  int count;
} tm_ints;

/* ---- Context ---- */

typedef enum tm_status {
  TM_OK,
  TM_BAD_AXIS,    /* an axis is out of range */
  TM_BAD_TYPE,    /* a dtype or kind of argument is wrong */
  TM_BAD_VALUE,   /* a size, stride or overlap is wrong, or past a limit */
  TM_NO_SCRATCH,  /* the scratch callback is missing or returned NULL */
  TM_DEVICE_ERROR /* CUDA refused a launch, or this build has no CUDA kernels */
} tm_status;

typedef enum tm_device {
  TM_CPU,
  TM_CUDA,      /* the current CUDA device; calls are asynchronous and capturable in graphs */
  TM_CHECK_ONLY /* check the arguments and touch no memory; `data` may be NULL */
} tm_device;

/* TM_ISA_AVX512 includes VBMI. */
typedef enum tm_isa { TM_ISA_BEST, TM_ISA_BASELINE, TM_ISA_AVX2, TM_ISA_AVX512 } tm_isa;

typedef enum tm_kernel {
  TM_KERNEL_NONE = 0,
  TM_KERNEL_RUNS = 1,       /* contiguous runs; serves any move */
  TM_KERNEL_SLABS = 2,      /* short runs and interleaves */
  TM_KERNEL_TILES = 4,      /* transposition */
  TM_KERNEL_HOLD = 8,       /* in place: load whole slabs, then store them */
  TM_KERNEL_SLIDE = 16,     /* in place: chunks in order, each waiting for its readers */
  TM_KERNEL_INTERLACE = 32, /* two weighted taps */
  TM_KERNEL_GATHER = 64,    /* on the GPU: small moves and very short runs, element by element */
  TM_KERNEL_SQUARES = 128,  /* on the GPU: transposition of aligned words */
  TM_KERNEL_DEAL = 256,     /* on the CPU: a pixel's groups, each written to its own place */
  TM_KERNEL_CHAINS = 512,   /* in place: elements take each other's values in turn */
  TM_KERNEL_LOOPS = 1024,   /* on the CPU: small moves that only rearrange axes */
  TM_KERNEL_WEAVE = 2048    /* on the CPU: interleaves of a few contiguous strands */
} tm_kernel;

/* Settings for tests and benchmarks. Zero is the tuned default, and results do not depend on them,
 * but for the rounding of the sums in gradients. */
typedef struct tm_tuning {
  tm_isa isa;            /* use no instruction set above this one */
  tm_kernel kernel;      /* use this copying kernel, at any size, wherever it can serve the move */
  int64_t chunk_bytes;   /* cut work this small, so that small tensors take the paths of big ones */
  int64_t scratch_bytes; /* ask for about this much scratch at most */
} tm_tuning;

typedef void (*tm_task)(void *argument, int64_t begin, int64_t end);

/* Where and how a call runs. A zeroed context means the CPU, the calling thread and no scratch. */
typedef struct tm_context {
  tm_device device;
  void *stream; /* a cudaStream_t */

  /* Calls `task` on disjoint ranges that cover [0, count), and returns when all are done. A task
   * uses up to 256 KiB of stack, and the calling thread up to 512 KiB. */
  void (*parallel_for)(void *user, int64_t count, tm_task task, void *argument);
  int threads; /* how many `parallel_for` uses, so that work in place is cut to suit; 0 means 1 */
  /* Returns 16-byte-aligned memory on the device that stays valid until the call's work is done,
   * or NULL. Only the in-place ops and tm_temporal_interlace_backward call it, at most once, and
   * before they write anything. */
  void *(*scratch)(void *user, int64_t bytes);
  void *user;

  tm_tuning tuning;

  unsigned kernels;               /* calls add the tm_kernel bits of what they ran */
  char message[TM_MESSAGE_BYTES]; /* why the last failed call failed */
} tm_context;

/* The best instruction set that both this build and this processor have. */
TM_API tm_isa tm_best_isa(void);

/* Whether this build has the CUDA kernels. */
TM_API bool tm_has_cuda(void);

/* ---- Roll and shift ---- */

typedef struct tm_shifts {
  tm_ints amounts; /* one per entry of `dims`, or one for all */
  /* NULL, or one pointer per amount. An int32 or int64 table replaces its amount and is read on the
   * device. It lines up with the input's leading axes; each of its sizes is 1 or the input's, and 1
   * on every moved axis. */
  const tm_tensor *const *tables;
  tm_ints dims;
  bool reverse; /* move the other way: the adjoint, right even for INT64_MIN */
} tm_shifts;

/* out[i] = input[(i - shift) mod n] on each axis. Shifts on a repeated axis add up. With no `dims`,
 * rolls the flattened tensor. */
TM_API tm_status tm_roll(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                         const tm_shifts *shifts);

/* Rolls each of `dims` (none: every axis) by half its size, rounded down; back if `inverse`. */
TM_API tm_status tm_fftshift(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                             tm_ints dims, bool inverse);

/* out[i] = input[i - shift] on each axis, or `fill` where that does not exist. `fill` points to one
 * element in host memory; NULL means zero. A repeated axis is refused. */
TM_API tm_status tm_shift(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                          const tm_shifts *shifts, const void *fill);

typedef struct tm_group_shifts {
  tm_ints amounts; /* group by group, one per entry of `dims` */
  tm_ints dims;
  int64_t group_dim;
  tm_ints sizes; /* the groups' lengths; none: ceil(channels / groups) each */
  bool reverse;
} tm_group_shifts;

/* Splits `group_dim` into consecutive groups and shifts each by its own amounts, filling with
 * zeros. Channels after the last group stay put. */
TM_API tm_status tm_group_shift(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                                const tm_group_shifts *shifts);

/* ---- Video ---- */

/* For input [N, T, C, ...] and an int32 or int64 `shift` [N, G]:
 * out[n, t, c] = input[n, t - shift[n, c / (C / G)], c], or zero where that frame does not exist.
 */
TM_API tm_status tm_tin_shift(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                              const tm_tensor *shift);

/* The gradient of tm_tin_shift: the same, with t + shift. */
TM_API tm_status tm_tin_shift_backward(tm_context *context, const tm_tensor *out,
                                       const tm_tensor *grad, const tm_tensor *shift);

typedef struct tm_folds {
  int64_t segments; /* frames in a clip */
  int64_t fold_div; /* a fold is C / fold_div channels; at least 2 */
  bool reverse;
} tm_folds;

/* For input [N * segments, C, ...]: the first fold reads the next frame, the second fold reads the
 * previous frame, missing frames give zero, and the other channels are copied. */
TM_API tm_status tm_temporal_shift(tm_context *context, const tm_tensor *out,
                                   const tm_tensor *input, const tm_folds *folds);

typedef struct tm_interlace {
  const tm_tensor *offset; /* [N, G], any float dtype */
  const tm_tensor *weight; /* [N, T, G], any float dtype; optional */
  const int64_t *channels; /* how many leading channels the groups divide; NULL means all */
} tm_interlace;

/* For float input [N, T, C, ...], with k = floor(offset), f = offset - k and S a tm_tin_shift:
 * out = weight * ((1 - f) * S(input, k) + f * S(input, k + 1)). Other channels are copied. */
TM_API tm_status tm_temporal_interlace(tm_context *context, const tm_tensor *out,
                                       const tm_tensor *input, const tm_interlace *interlace);

typedef struct tm_interlace_grads {
  const tm_tensor *input;  /* the shape and dtype of the input */
  const tm_tensor *offset; /* [N, G], any float dtype */
  const tm_tensor *weight; /* [N, T, G], any float dtype; optional */
} tm_interlace_grads;

/* Writes the gradients of tm_temporal_interlace for the incoming `grad`, in one deterministic pass
 * over the data. Asks for scratch for partial sums. */
TM_API tm_status tm_temporal_interlace_backward(tm_context *context,
                                                const tm_interlace_grads *grads,
                                                const tm_tensor *grad, const tm_tensor *input,
                                                const tm_interlace *interlace);

/* ---- Blocks ----
 * Each *_shape function writes the result's `input->rank` sizes to `shape`. */

typedef struct tm_batch_blocks {
  tm_ints block; /* one per spatial axis; none: `uniform` on all axes but batch and channel */
  int64_t uniform;
  tm_ints margins; /* crops or paddings: before and after, for each spatial axis; none: zero */
  bool channels_first;
} tm_batch_blocks;

/* The shape that tm_batch_to_space writes. */
TM_API tm_status tm_batch_to_space_shape(tm_context *context, int64_t *shape,
                                         const tm_tensor *input, const tm_batch_blocks *blocks);

/* Interleaves batch entries into blocks of the spatial axes, then crops. The input's batch index
 * is block_position * out_batch + n. */
TM_API tm_status tm_batch_to_space(tm_context *context, const tm_tensor *out,
                                   const tm_tensor *input, const tm_batch_blocks *blocks);

/* The shape that tm_space_to_batch writes. */
TM_API tm_status tm_space_to_batch_shape(tm_context *context, int64_t *shape,
                                         const tm_tensor *input, const tm_batch_blocks *blocks);

/* Pads the spatial axes with zeros, then deals their blocks out to the batch. */
TM_API tm_status tm_space_to_batch(tm_context *context, const tm_tensor *out,
                                   const tm_tensor *input, const tm_batch_blocks *blocks);

typedef enum tm_depth_order {
  TM_DCR, /* channel = block_position * out_channels + c */
  TM_CRD  /* channel = c * block_positions + block_position */
} tm_depth_order;

typedef struct tm_depth_blocks {
  tm_ints block; /* for the 1 to 3 spatial axes */
  bool channels_first;
  tm_depth_order order;
} tm_depth_blocks;

/* The shape that tm_depth_to_space writes. */
TM_API tm_status tm_depth_to_space_shape(tm_context *context, int64_t *shape,
                                         const tm_tensor *input, const tm_depth_blocks *blocks);

/* Moves channels into blocks of the spatial axes, as ONNX's DepthToSpace does. */
TM_API tm_status tm_depth_to_space(tm_context *context, const tm_tensor *out,
                                   const tm_tensor *input, const tm_depth_blocks *blocks);

/* The shape that tm_space_to_depth writes. */
TM_API tm_status tm_space_to_depth_shape(tm_context *context, int64_t *shape,
                                         const tm_tensor *input, const tm_depth_blocks *blocks);

/* Undoes tm_depth_to_space. */
TM_API tm_status tm_space_to_depth(tm_context *context, const tm_tensor *out,
                                   const tm_tensor *input, const tm_depth_blocks *blocks);

/* The shape that tm_pixel_shuffle writes. */
TM_API tm_status tm_pixel_shuffle_shape(tm_context *context, int64_t *shape, const tm_tensor *input,
                                        int64_t factor);

/* [..., C * factor^2, H, W] to [..., C, H * factor, W * factor]. */
TM_API tm_status tm_pixel_shuffle(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                                  int64_t factor);

/* The shape that tm_pixel_unshuffle writes. */
TM_API tm_status tm_pixel_unshuffle_shape(tm_context *context, int64_t *shape,
                                          const tm_tensor *input, int64_t factor);

/* Undoes tm_pixel_shuffle. */
TM_API tm_status tm_pixel_unshuffle(tm_context *context, const tm_tensor *out,
                                    const tm_tensor *input, int64_t factor);

/* ---- Windows, sequences and images ----
 * These can cast, scale and add in the same pass. Where they do, every tensor has one of the four
 * float dtypes; they compute in fp32 (fp64 if the input or `out` is fp64) and round once. */

typedef struct tm_windows {
  tm_ints size;    /* for the 1 to 3 spatial axes; tm_window_merge can do without */
  tm_ints shift;   /* none: zero */
  bool roll_first; /* roll before padding */
} tm_windows;

/* Writes the `input->rank` sizes [B * count, *size, C] to `shape`. */
TM_API tm_status tm_window_partition_shape(tm_context *context, int64_t *shape,
                                           const tm_tensor *input, const tm_windows *windows);

/* Pads [B, *spatial, C] with zeros to whole windows, rolls it by -shift and cuts it into windows.
 * The optional `scale` has B elements in any shape, and leaves the padding zero. */
TM_API tm_status tm_window_partition(tm_context *context, const tm_tensor *out,
                                     const tm_tensor *input, const tm_windows *windows,
                                     const tm_tensor *scale);

/* Writes the `spatial.count + 2` sizes [B, *spatial, C] to `shape`. `input` is [B * count, *size,
 * C], or [B * count, area, C] when `windows->size` is given. With no windows to count, B is the
 * first size of the optional `residual`, or else 0. */
TM_API tm_status tm_window_merge_shape(tm_context *context, int64_t *shape, const tm_tensor *input,
                                       const tm_windows *windows, tm_ints spatial,
                                       const tm_tensor *residual);

/* Undoes tm_window_partition: out = residual + scale[b] * merged, where both are optional. */
TM_API tm_status tm_window_merge(tm_context *context, const tm_tensor *out, const tm_tensor *input,
                                 const tm_windows *windows, const tm_tensor *residual,
                                 const tm_tensor *scale);

/* Turns tokens [N, L, C] into `out` [N, C, *spatial], and adds the optional `bias` [C] and
 * `residual`. The residual has the shape of `out` or, failing that, of the tokens. */
TM_API tm_status tm_seqlen2spatial(tm_context *context, const tm_tensor *out,
                                   const tm_tensor *input, const tm_tensor *bias,
                                   const tm_tensor *residual);

/* Turns [N, C, *spatial] into `out` [N, L, C]. */
TM_API tm_status tm_spatial2seqlen(tm_context *context, const tm_tensor *out,
                                   const tm_tensor *input);

/* Partial sums for the gradient of that bias. `image` is [N, C, L], of 16-bit floats, or on CUDA
 * also fp32. Each contiguous row of the fp32 `out` [B, C] sums one of B shares of the N * L
 * positions. */
TM_API tm_status tm_sum_channels(tm_context *context, const tm_tensor *out, const tm_tensor *image);

/* ---- In place ----
 * These give the bits of the copying op, touch nothing outside the view, and ask for at most
 * TM_MAX_SCRATCH bytes. They refuse shift tables and tensors that overlap themselves. */

/* tm_roll, in place. */
TM_API tm_status tm_roll_inplace(tm_context *context, const tm_tensor *tensor,
                                 const tm_shifts *shifts);

/* tm_shift, in place. */
TM_API tm_status tm_shift_inplace(tm_context *context, const tm_tensor *tensor,
                                  const tm_shifts *shifts, const void *fill);

/* Slides `buffer` towards index 0 of `dim` and writes `entries` at its end. `entries` may omit
 * `dim` (one step) or be longer than the buffer. The dtypes are equal, or both floats. */
TM_API tm_status tm_shift_append(tm_context *context, const tm_tensor *buffer,
                                 const tm_tensor *entries, int64_t dim);

/* tm_temporal_shift, in place; touches only the two folds. `fill` is as in tm_shift. */
TM_API tm_status tm_temporal_shift_inplace(tm_context *context, const tm_tensor *tensor,
                                           const tm_folds *folds, const void *fill);

#ifdef __cplusplus
}
#endif

#endif
