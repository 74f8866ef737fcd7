/* The plan of the run kernels, which serve any pure move.
 *
 * The output is a list of rows. A row is contiguous, and is cut into a fixed number of pieces
 * (runs) that are each contiguous in the source, or filled. The rows are laid end to end, `pitch`
 * bytes apart, and that tape is cut into equal chunks of work. */
#ifndef TM_CORE_RUNS_H
#define TM_CORE_RUNS_H

#include "core/map.h"

enum {
  TM_WORDS_PER_THREAD = 4, /* loads that a GPU thread has in flight */
  TM_MAX_CHUNK = 64 << 10, /* the words of TM_MAX_THREADS, and a CPU thread's buffer */
  TM_WAITING_ROUNDS = 4,   /* times that it takes so many if it must wait: 12 points over once */
  TM_TEAM_FLAGS = 32 << 10,
  TM_MAX_THREADS = 1024,
  TM_GPU_LINE = 128,     /* bytes in a cache line */
  TM_GPU_SECTOR = 32,    /* and the least that memory reads or writes */
  TM_FREE_COST = 8,      /* instructions for each byte that a GPU runs while it waits for memory */
  TM_MAX_SLIDE = 1 << 18 /* chunks in one sliding launch, each with a 4-byte flag */
};

typedef enum {
  TM_COPY, /* source and output are disjoint */
  TM_HOLD, /* in place: a chunk reads only itself, and loads everything before it stores */
  TM_TEAM, /* the same for several chunks, whose GPU blocks are known to run together */
  TM_SLIDE /* in place: chunks start in ticket order, and store once their readers have loaded */
} tm_order;

/* Which chunks wait for which. */
typedef struct {
  bool descending;   /* tickets count from the last chunk */
  int64_t near, far; /* a chunk's readers hold tickets this much earlier */
  uint32_t *flags;   /* the next ticket, then whether each chunk has loaded; or the teams' counts */
} tm_waits;

typedef struct {
  int64_t rows;
  int64_t line;  /* elements in a row */
  int64_t block; /* elements in one step of the axis that the pieces cut */
  int axes;      /* how many axes a row spans */
  int pieces;
  int cut_coord; /* the coordinate that wraps or ends inside a row; TM_PLAIN: pieces are groups */
  bool dense;    /* each row starts where the last one ended */

  /* GPU rows that are not dense are padded, and start at their address modulo TM_WORD, so that a
   * word of the tape is always an aligned word of the output. */
  tm_divider pitch;
  int64_t lead; /* the first chunk is this much shorter, to align the others */
  int64_t chunk, chunks;
  int64_t most_runs; /* in a chunk */

  tm_order order;
  bool reads_all;  /* a hold's chunk is contiguous, and reads every byte of itself */
  int rounds;      /* times that a GPU thread takes TM_WORDS_PER_THREAD words */
  tm_divider team; /* chunks in a slab of `slab` bytes */
  int64_t slab;
  int64_t first; /* tickets before this one went to earlier launches */
  int64_t count; /* tickets in this launch */
  tm_waits waits;
} tm_runs;

typedef struct {
  int64_t begin, end; /* bytes within the row */
  int64_t index;      /* of the first element */
} tm_piece;

TM_INLINE tm_kernel tm_kernel_of(tm_order order) {
  return order == TM_COPY ? TM_KERNEL_RUNS : order == TM_SLIDE ? TM_KERNEL_SLIDE : TM_KERNEL_HOLD;
}

TM_INLINE tm_piece tm_piece_at(const tm_map *map, const tm_runs *runs, int64_t row, int piece) {
  int64_t begin = 0;
  int64_t end = runs->line;
  if (runs->cut_coord != TM_PLAIN) {
    const int64_t offset = tm_coord_offset(map, runs->cut_coord, row * runs->line);
    const int64_t cut = (offset > 0 ? runs->line : 0) - offset * runs->block;
    begin = piece ? cut : begin;
    end = piece ? end : cut;
  } else if (runs->pieces > 1) {
    const tm_cell *cell = &map->cell[map->first_group + piece];
    begin = piece ? cell[-1].group.end * runs->block : 0;
    end = cell->group.end * runs->block;
  }
  const tm_piece result = {begin * map->unit, end * map->unit,
                           row * runs->line + tm_min(begin, runs->line - 1)};
  return result;
}

TM_INLINE int64_t tm_chunk_of_ticket(const tm_runs *runs, int64_t ticket) {
  return runs->waits.descending ? runs->chunks - 1 - runs->first - ticket : runs->first + ticket;
}

TM_INLINE int64_t tm_chunk_start(const tm_runs *runs, int64_t chunk) {
  if (runs->order == TM_TEAM) {
    const int64_t slabs = tm_divide(chunk, &runs->team);
    return slabs * runs->slab + (chunk - slabs * runs->team.size) * runs->chunk;
  }
  return tm_clamp(chunk * runs->chunk - runs->lead, 0, runs->rows * runs->pitch.size);
}

/* A GPU chunk needs a thread for each run, and where words can be partial, for each row's start and
 * its own. */
TM_INLINE int tm_threads_per_row(const tm_runs *runs, int unit) {
  return runs->pieces + (!runs->dense && unit < TM_WORD);
}

/* The most aligned words of the output that a GPU chunk touches. */
TM_INLINE int64_t tm_words_per_chunk(const tm_map *map, const tm_runs *runs) {
  const int64_t bytes = tm_min(runs->chunk, runs->rows * runs->pitch.size);
  const int64_t skew = (tm_address(map->data[TM_OUT]) - runs->lead) | runs->chunk | runs->slab;
  const bool whole = !runs->dense || skew % TM_WORD == 0;
  return tm_ceil_div(whole ? tm_min(runs->chunk, bytes + runs->lead) : bytes + TM_WORD - 1,
                     TM_WORD);
}

/* The chunk size that suits the device. */
int64_t tm_chunk_target(const tm_context *context);

/* Plans a copy. */
void tm_plan_runs(const tm_context *context, tm_runs *runs, const tm_move *move);

/* Replans for a move that stays within each `slab` bytes of its rows; false if they are too big. */
bool tm_plan_hold(const tm_context *context, tm_runs *runs, const tm_move *move, int64_t slab);

/* The same for slabs that take a team of at most `blocks` GPU blocks. */
bool tm_plan_team(const tm_context *context, tm_runs *runs, const tm_move *move, int64_t slab,
                  int64_t blocks);

/* Replans for a move whose elements read from between `nearest` and `farthest` bytes further along
 * its rows; both are negative if they read from behind. */
void tm_plan_slide(const tm_context *context, tm_runs *runs, const tm_move *move, int64_t nearest,
                   int64_t farthest);

#endif
