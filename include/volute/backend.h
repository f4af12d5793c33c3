/* The C interface between the runtime and a backend plugin: all that a backend knows of the core.
 *
 * Work reaches a backend as tasks. The core asks which algorithms can do a task, has one prepared as a kernel, and
 * launches that kernel many times. Tasks hold shapes and strides; addresses and scalars come with each launch.
 * The core validates every task, and sends none that has an empty tensor. */
#ifndef VOLUTE_BACKEND_H
#define VOLUTE_BACKEND_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming,performance-enum-size): this header is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define VL_ABI_VERSION 1
#define VL_MAX_RANK 8
/* The slot of a tensor that has no memory. */
#define VL_NO_SLOT (-1)

typedef enum vl_status { VL_OK, VL_UNSUPPORTED, VL_OUT_OF_MEMORY, VL_FAILED } vl_status;

/* A bool is one byte, 0 or 1. */
typedef enum vl_dtype { VL_F32, VL_BF16, VL_F16, VL_F64, VL_I64, VL_I32, VL_U8, VL_BOOL } vl_dtype;

typedef struct vl_tensor {
  vl_dtype dtype;
  int32_t rank;
  int64_t shape[VL_MAX_RANK];
  int64_t strides[VL_MAX_RANK]; /* In elements. An input's may be zero or negative. */
  int32_t slot;                 /* Which of a launch's bindings locates element [0, ..., 0]. */
  int32_t aligned;              /* Whether that element's address is always a multiple of 16 bytes. */
} vl_tensor;

/* ---- Programs: the scalar expressions of map and reduce ---- */

/* Values belong to four classes: float (f32, bf16, f16), double, integer (i64, i32, u8) and bool. An instruction
 * computes in its operands' class, as f32, f64, i64 or bool, and then rounds (to nearest even) or wraps the result to
 * its own dtype. Operands and result share one class, except where noted. Rounding is part of the meaning: a multiply
 * and an add are never contracted, and an instruction gives the same bits in every kernel of a backend.
 *
 * X(opcode, name, number of operands) */
#define VL_OPCODES(X)                                                                                            \
  X(VL_LOAD, "load", 0)         /* The current element of inputs[immediate.i]. */                                \
  X(VL_INDEX, "index", 0)       /* The sum of index times stride over inputs[immediate.i], which has no slot. */ \
  X(VL_SCALAR, "scalar", 0)     /* The launch's scalars[first_scalar + immediate.i]. */                          \
  X(VL_CONSTANT, "constant", 0) /* The immediate itself. */                                                      \
  X(VL_CAST, "cast", 1)         /* From any class. To integer it truncates; to bool it tests for nonzero. */     \
  X(VL_NEG, "neg", 1)           /* Not on bool, like abs, add, sub, mul and div. */                              \
  X(VL_ABS, "abs", 1)                                                                                            \
  X(VL_FLOOR, "floor", 1) /* From here to fma: float and double only. */                                         \
  X(VL_ROUND, "round", 1) /* Halves go to even. */                                                               \
  X(VL_SQRT, "sqrt", 1)                                                                                          \
  X(VL_RSQRT, "rsqrt", 1)                                                                                        \
  X(VL_EXP, "exp", 1)                                                                                            \
  X(VL_EXPM1, "expm1", 1)                                                                                        \
  X(VL_LOG, "log", 1)                                                                                            \
  X(VL_LOG1P, "log1p", 1)                                                                                        \
  X(VL_SIN, "sin", 1)                                                                                            \
  X(VL_COS, "cos", 1)                                                                                            \
  X(VL_TANH, "tanh", 1)                                                                                          \
  X(VL_ERF, "erf", 1)                                                                                            \
  X(VL_SIGMOID, "sigmoid", 1)                                                                                    \
  X(VL_POW, "pow", 2)                                                                                            \
  X(VL_ATAN2, "atan2", 2)                                                                                        \
  X(VL_FMA, "fma", 3) /* a * b + c, rounded once where the hardware can. */                                      \
  X(VL_ADD, "add", 2)                                                                                            \
  X(VL_SUB, "sub", 2)                                                                                            \
  X(VL_MUL, "mul", 2)                                                                                            \
  X(VL_DIV, "div", 2)         /* Integers truncate, and give 0 for a divisor of 0. Nothing traps. */             \
  X(VL_MAXIMUM, "maximum", 2) /* NaN if either is. On bool, maximum is "or" and minimum is "and". */             \
  X(VL_MINIMUM, "minimum", 2)                                                                                    \
  X(VL_EQ, "eq", 2) /* Comparisons take any class and give bool. */                                              \
  X(VL_NE, "ne", 2)                                                                                              \
  X(VL_LT, "lt", 2)                                                                                              \
  X(VL_LE, "le", 2)                                                                                              \
  X(VL_WHERE, "where", 3) /* a ? b : c, with a bool. */                                                          \
  /* From two i64, a number in [0, 1). In wrapping unsigned arithmetic (SplitMix64):                             \
   *   z = b + a * 0x9E3779B97F4A7C15;  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;                                  \
   *   z = (z ^ z >> 27) * 0x94D049BB133111EB;  z ^= z >> 31;                                                    \
   * An f32 result is (z >> 40) * 2^-24, and an f64 result is (z >> 11) * 2^-53. */                              \
  X(VL_UNIFORM, "uniform", 2)                                                                                    \
  /* Reductions combine a over a row: the elements that differ only along reduce_axes. */                        \
  X(VL_SUM, "sum", 1) /* Not on bool, like prod. The error must stay small over billions of elements. */         \
  X(VL_PROD, "prod", 1)                                                                                          \
  X(VL_MAX, "max", 1) /* NaN if any is, like min. */                                                             \
  X(VL_MIN, "min", 1)                                                                                            \
  X(VL_ARGMAX, "argmax", 1)     /* The i64 row-major place in the row of the first greatest. NaN is greatest. */ \
  X(VL_MEAN, "mean", 1)         /* Float and double only, like variance. */                                      \
  X(VL_VARIANCE, "variance", 1) /* Biased, and free of cancellation. */

#define VL_OPCODE_ENUMERATOR(opcode, name, operands) opcode,
typedef enum vl_opcode { VL_OPCODES(VL_OPCODE_ENUMERATOR) } vl_opcode;
#undef VL_OPCODE_ENUMERATOR

/* Floats and doubles use f; integers and bools use i. */
typedef union vl_scalar {
  double f;
  int64_t i;
} vl_scalar;

typedef struct vl_instruction {
  vl_opcode opcode;
  vl_dtype dtype;
  int32_t operands[3]; /* Earlier instructions. */
  vl_scalar immediate;
} vl_instruction;

/* Every tensor of a map or reduce has the same shape, of rank 1 or more. Its axes are merged where possible, and run
 * from the outermost in memory to the innermost.
 *
 * A map's output may be the very memory of an input with the same strides and element size, so read all inputs of an
 * element before writing any of its outputs. In no other op do inputs and outputs overlap.
 *
 * In a reduce, an output whose strides are zero along reduce_axes is written once for each row; other outputs are
 * written for each element. Any instruction may use a reduction's result. Where that result meets the elements again
 * (softmax), the program needs several passes over the row.
 *
 * A backend must take every map, and every reduce that has one reduction and stores only its result. */
typedef struct vl_program {
  const vl_instruction* instructions;
  int32_t length;
  const int32_t* results; /* For each output, the instruction that it stores. Their dtypes are equal. */
  uint32_t reduce_axes;   /* Bit i is axis i. */
  int32_t first_scalar;
} vl_program;

/* ---- Ops ---- */

/* A window that slides over depth, height and width. An op with fewer dimensions has leading sizes of 1.
 * Output o reads input o * stride + k * dilation - before, for each k below kernel. */
typedef struct vl_window {
  int64_t input[3];
  int64_t output[3];
  int64_t kernel[3];
  int64_t stride[3];
  int64_t dilation[3];
  int64_t before[3]; /* Padding is never negative, but may be wider than the kernel. */
  int64_t after[3];
} vl_window;

typedef enum vl_conv_path { VL_NO_GROUP, VL_DEPTHWISE, VL_GROUPED } vl_conv_path;

/* All three passes are described in the forward pass's terms. Their tensors are dense, aligned and of one dtype:
 *   x, dx [batch, input..., in_channels]    w, dw [out_channels, kernel..., in_channels / groups]
 *   y, dy [batch, output..., out_channels]  bias [out_channels] */
typedef struct vl_conv {
  vl_window window;
  int64_t batch;
  int64_t in_channels;
  int64_t out_channels;
  int64_t groups;
  vl_conv_path path; /* Depthwise means groups == in_channels > 1, with any multiplier. */
} vl_conv;

typedef enum vl_pool_mode {
  VL_POOL_MAX,           /* Padding never wins. The first of equals does, and so does the first NaN. */
  VL_POOL_AVERAGE,       /* Divides by the number of cells in the input. */
  VL_POOL_AVERAGE_PADDED /* Divides by the number of cells in the input or its padding. */
} vl_pool_mode;

/* Tensors are laid out as a convolution's. A last window may reach past the padding. Max pooling's taps have y's
 * shape and hold each winner's row-major place in the kernel, as u8, or as i32 for kernels of over 256 cells. */
typedef struct vl_pool {
  vl_window window;
  int64_t batch;
  int64_t channels;
  vl_pool_mode mode;
} vl_pool;

/* Each kind's inputs -> outputs. Brackets mark what may be missing. */
typedef enum vl_op_kind {
  VL_MAP,
  VL_REDUCE,
  /* a [B, M, K], b [B, K, N], [dense bias [N]] -> dense y [B, M, N], all of one floating dtype. a and b have stride 1
   * along one of their last two axes, whose lines do not overlap. Their stride along B may be 0. */
  VL_MATMUL,
  VL_CONV_FORWARD,     /* x, w, [bias] -> y */
  VL_CONV_DATA_GRAD,   /* dy, w -> dx */
  VL_CONV_WEIGHT_GRAD, /* dy, x -> dw */
  VL_POOL,             /* x -> y, [taps] */
  VL_POOL_GRAD,        /* dy, [taps] -> dx */
  /* The next four work along `axis` of strided tensors that agree in size along the other axes. Their axes run from
   * the outermost in memory to the innermost. Indices are i64; one out of range is clamped, since the core reports it.
   * index_select and embedding arrive with indices whose other strides are 0. */
  VL_GATHER,      /* x, index -> y, where y[.., i, ..] = x[.., index[.., i, ..], ..] */
  VL_SCATTER_ADD, /* x, index -> y, where y[.., index[.., i, ..], ..] += x[.., i, ..]; y holds values already */
  VL_CUMSUM,      /* x -> y, of one dtype */
  VL_ARGSORT,     /* x -> the first indices of its stable order, as many as the output holds. NaN is greatest. */
  /* x [N, D, H, W, C], bands, weights -> y [N, D', H', W', C], all dense and aligned. It filters the three axes apart.
   * bands is i32 [D' + H' + W', 3], with a row for each place along each axis of y: the first cell that it reads, how
   * many it reads, which may be none, and where their weights begin. weights is f32, or f64 for an x of f64. */
  VL_RESAMPLE
} vl_op_kind;

typedef struct vl_op {
  vl_op_kind kind;
  const vl_tensor* inputs;
  int32_t input_count;
  const vl_tensor* outputs;
  int32_t output_count;
  vl_program program;
  vl_conv conv;
  vl_pool pool;
  int32_t axis;
  int32_t descending;
} vl_op;

/* One op, or a fused group. A backend declines a group that it cannot do faster than its parts, and then gets those. */
typedef struct vl_task {
  /* More than one op is a batch, such as an optimizer's update: independent maps of rank 1 that differ only in their
   * length, slots and first_scalar. Their strides are 0 or 1. */
  const vl_op* ops;
  int32_t op_count;
  /* A chain puts loops around a matmul, convolution or pooling op. They run over that op's dense tensor in memory
   * order, so channels are innermost.
   * before[i], if not null, is a map whose one output is the op's input i. Neither has a slot. Padding stays zero.
   * after, if not null, is a map or reduce whose input 0 has no slot and is the op's output, rounded to its dtype.
   * The op's own output then has a slot only if it must be stored as well. */
  const vl_op* before[2];
  const vl_op* after;
  int32_t deterministic; /* Offer only algorithms that give the same bits on every run. */
  int32_t allow_tf32;    /* Otherwise f32 products keep f32's accuracy. */
  int32_t threads;       /* How many host threads a kernel may use; 0 leaves it to the backend. */
} vl_task;

/* ---- Running ---- */

/* Each backend defines these as it likes. */
typedef struct vl_device vl_device;
typedef struct vl_stream vl_stream;
typedef struct vl_event vl_event;
typedef struct vl_kernel vl_kernel;
typedef struct vl_sequence vl_sequence;

typedef struct vl_binding {
  void* buffer;  /* From allocate. */
  size_t offset; /* In bytes. */
} vl_binding;

typedef struct vl_algorithm {
  char name[48];
} vl_algorithm;

typedef struct vl_kernel_info {
  size_t workspace_bytes;
  /* Room for a rearranged or transformed copy of the op's input 1, which the core keeps while that weight lives.
   * Kernels that give equal `packing` for one weight share the copy. */
  size_t packed_bytes;
  uint64_t packing;
} vl_kernel_info;

typedef struct vl_launch {
  vl_kernel* kernel;
  const vl_binding* bindings; /* By slot. */
  int32_t binding_count;
  const vl_scalar* scalars;
  int32_t scalar_count;
  vl_binding workspace; /* Holds anything at the start. Aligned to 256 bytes, like packed. */
  vl_binding packed;
  int32_t pack; /* Whether to fill packed first. Otherwise it is filled already, and is read-only. */
} vl_launch;

typedef enum vl_log_level { VL_LOG_DEBUG, VL_LOG_INFO, VL_LOG_WARNING } vl_log_level;

/* The core's services. They are thread-safe and last as long as the process. */
typedef struct vl_host {
  void (*log)(vl_log_level level, const char* message);
  /* A disk cache that returns exactly what was stored under a key, or nothing. Keys may be long. */
  void (*cache_load)(const char* key, void (*found)(void* context, const void* data, size_t bytes), void* context);
  void (*cache_store)(const char* key, const void* data, size_t bytes);
} vl_host;

typedef struct vl_device_info {
  char description[256]; /* The hardware and the libraries' versions. Tuning results are kept under it. */
  int32_t priority;      /* best_device() takes the highest: 0 for an oracle, 10 for a CPU, 20 for an accelerator. */
  /* On a host device, buffers are host addresses, every call has finished when it returns, and several threads may
   * run one kernel at once. Streams are null, and the table may leave out memory, streams and events. */
  int32_t is_host;
  int32_t dlpack_type;  /* The DLDeviceType, if buffers are plain addresses; otherwise 0. */
  uint32_t dtypes;      /* Bit i is set if the device has vl_dtype i. */
  int32_t slow_prepare; /* Whether to prepare a plan's kernels on several threads. */
  int32_t resamples;    /* Whether to offer VL_RESAMPLE. Otherwise the core makes it from gathers. */
  /* Nominal peak rates, for the profiler's floor; 0 if unknown. */
  double bytes_per_second;
  double f32_flops;
  double half_flops;
} vl_device_info;

/* Optional: runs a recurring list of launches as one, such as a CUDA graph. Each run lists the same kernels as create
 * did, but any binding or scalar may have changed. create runs nothing. */
typedef struct vl_replay_api {
  vl_status (*create)(vl_device*, vl_stream*, const vl_launch* launches, size_t count, vl_sequence** sequence);
  vl_status (*run)(vl_sequence*, vl_stream*, const vl_launch* launches, size_t count);
  void (*destroy)(vl_sequence*);
} vl_replay_api;

/* Any thread may call, several at once, but never two on one stream. A kernel, sequence or event may be destroyed while
 * its work is still in flight. Devices are never closed. */
typedef struct vl_backend {
  uint32_t abi_version; /* First in every version. */
  const char* name;
  /* Why this thread's last call failed. */
  const char* (*last_error)(void);

  /* Called once, first. Fails, with the reason, where the backend has nothing to run on. */
  vl_status (*start)(const vl_host* host, int32_t* device_count);
  /* Called once for each device. It should be cheap: programs that only list devices call it too. */
  vl_status (*open)(int32_t index, vl_device** device, vl_device_info* info);

  /* Buffers are aligned to 256 bytes. The core caches them, and releases none that is in use. */
  vl_status (*allocate)(vl_device*, size_t bytes, void** buffer);
  void (*release)(vl_device*, void* buffer);
  /* Host memory that copies can use while the host goes on. */
  vl_status (*allocate_pinned)(vl_device*, size_t bytes, void** memory);
  void (*release_pinned)(vl_device*, void* memory);
  /* The source is pinned, and is left alone until the stream has passed this point. */
  vl_status (*upload)(vl_device*, vl_stream*, vl_binding to, const void* from, size_t bytes);
  /* Returns once the data has arrived, in any host memory. */
  vl_status (*download)(vl_device*, vl_stream*, void* to, vl_binding from, size_t bytes);

  /* A native handle, such as a caller's cudaStream_t, is wrapped and not owned. Null makes a new stream. */
  vl_status (*create_stream)(vl_device*, void* native, vl_stream** stream);
  void (*destroy_stream)(vl_stream*);
  /* Makes an event that happens when the stream has done its work so far. */
  vl_status (*record_event)(vl_stream*, vl_event** event);
  vl_status (*stream_wait)(vl_stream*, vl_event*);
  vl_status (*host_wait)(vl_event*);
  /* Both events have happened. */
  vl_status (*seconds_between)(vl_event* start, vl_event* end, double* seconds);
  void (*destroy_event)(vl_event*);

  /* Lists up to `capacity` algorithms for a task, the likeliest to be fastest first, and returns how many. None
   * declines the task. It is asked often, so it should be quick. The core times them when a convolution or matmul
   * recurs. */
  int32_t (*algorithms)(vl_device*, const vl_task*, vl_algorithm* algorithms, int32_t capacity);
  /* The task lasts only for this call. VL_UNSUPPORTED passes on to the next algorithm; one of them must work. */
  vl_status (*prepare)(vl_device*, const vl_task*, const char* algorithm, vl_kernel** kernel, vl_kernel_info* info);
  vl_status (*run)(vl_stream*, const vl_launch*);
  void (*destroy_kernel)(vl_kernel*);

  const vl_replay_api* replay;
} vl_backend;

/* A plugin is a shared library named libvolute-NAME that exports this function. */
__attribute__((visibility("default"))) const vl_backend* volute_backend(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming,performance-enum-size) */

#endif
