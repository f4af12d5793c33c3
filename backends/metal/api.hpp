// Every message and enumerator that the backend uses. tests/metal checks both tables against Apple's declarations.
#pragma once

#include <cstdint>

#include "objc.hpp"

namespace volute::metal::api {

using Int = std::int64_t;    ///< NSInteger
using UInt = std::uint64_t;  ///< NSUInteger

// NOLINTBEGIN(performance-enum-size,bugprone-macro-parentheses): the widths are Apple's, and the arguments are types.
enum class MPSDataType : std::uint32_t {};
enum class MTLResourceOptions : UInt {};
enum class MTLCommandBufferStatus : UInt {};
enum class MPSGraphOptimization : UInt {};
enum class MPSGraphPaddingStyle : UInt {};
enum class MPSGraphTensorNamedDataLayout : UInt {};
enum class MPSGraphScatterMode : Int {};
using Layout = MPSGraphTensorNamedDataLayout;

// X(type, enumerator, value)
#define VL_METAL_ENUMERATORS(X)                                           \
  X(MPSDataType, MPSDataTypeFloat32, 0x10000020)                          \
  X(MPSDataType, MPSDataTypeBFloat16, 0x90000010)                         \
  X(MPSDataType, MPSDataTypeFloat16, 0x10000010)                          \
  X(MPSDataType, MPSDataTypeInt64, 0x20000040)                            \
  X(MPSDataType, MPSDataTypeInt32, 0x20000020)                            \
  X(MPSDataType, MPSDataTypeUInt8, 0x8)                                   \
  X(MPSDataType, MPSDataTypeBool, 0x80000008)                             \
  X(MTLResourceOptions, MTLResourceStorageModeShared, 0)                  \
  X(MTLCommandBufferStatus, MTLCommandBufferStatusCompleted, 4)           \
  X(MTLCommandBufferStatus, MTLCommandBufferStatusError, 5)               \
  X(MPSGraphOptimization, MPSGraphOptimizationLevel0, 0)                  \
  X(MPSGraphPaddingStyle, MPSGraphPaddingStyleExplicit, 0)                \
  X(MPSGraphTensorNamedDataLayout, MPSGraphTensorNamedDataLayoutNHWC, 1)  \
  X(MPSGraphTensorNamedDataLayout, MPSGraphTensorNamedDataLayoutOIHW, 2)  \
  X(MPSGraphTensorNamedDataLayout, MPSGraphTensorNamedDataLayoutNDHWC, 8) \
  X(MPSGraphTensorNamedDataLayout, MPSGraphTensorNamedDataLayoutOIDHW, 9) \
  X(MPSGraphScatterMode, MPSGraphScatterModeAdd, 0)                       \
  X(MPSGraphScatterMode, MPSGraphScatterModeSet, 6)

// The last argument of a graph's op is its name, which may be nil.
using Unary = Id(Id, Id);
using Binary = Id(Id, Id, Id);
using Ternary = Id(Id, Id, Id, Id);
using AlongAxis = Id(Id, Int, Id);
using Gradient = Id(Id, Id, Id, Id, Id);

// X(Method or Factory, name, class or protocol, selector, signature)
#define VL_METAL_MESSAGES(X)                                                                                          \
  X(Factory, number, "NSNumber", "numberWithLongLong:", Id(Int))                                                      \
  X(Factory, array, "NSArray", "arrayWithObjects:count:", Id(const Id*, UInt))                                        \
  X(Method, count, "NSArray", "count", UInt())                                                                        \
  X(Method, object_at, "NSArray", "objectAtIndex:", Id(UInt))                                                         \
  X(Factory, dictionary, "NSDictionary", "dictionaryWithObjects:forKeys:", Id(Id, Id))                                \
  X(Factory, data, "NSData", "dataWithBytes:length:", Id(const void*, UInt))                                          \
  X(Method, characters, "NSString", "UTF8String", const char*())                                                      \
  X(Method, description, "NSError", "localizedDescription", Id())                                                     \
  X(Method, name, "MTLDevice", "name", Id())                                                                          \
  X(Method, has_unified_memory, "MTLDevice", "hasUnifiedMemory", bool())                                              \
  X(Method, max_buffer_length, "MTLDevice", "maxBufferLength", UInt())                                                \
  X(Method, new_queue, "MTLDevice", "newCommandQueue", Id())                                                          \
  X(Method, new_buffer, "MTLDevice", "newBufferWithLength:options:", Id(UInt, MTLResourceOptions))                    \
  X(Method, contents, "MTLBuffer", "contents", void*())                                                               \
  X(Method, commit, "MPSCommandBuffer", "commit", void())                                                             \
  X(Method, wait_until_completed, "MTLCommandBuffer", "waitUntilCompleted", void())                                   \
  X(Method, status, "MTLCommandBuffer", "status", MTLCommandBufferStatus())                                           \
  X(Method, error, "MTLCommandBuffer", "error", Id())                                                                 \
  X(Method, start_time, "MTLCommandBuffer", "GPUStartTime", double())                                                 \
  X(Method, end_time, "MTLCommandBuffer", "GPUEndTime", double())                                                     \
  X(Factory, commands, "MPSCommandBuffer", "commandBufferFromCommandQueue:", Id(Id))                                  \
  X(Method, root, "MPSCommandBuffer", "rootCommandBuffer", Id())                                                      \
  X(Factory, array_descriptor, "MPSNDArrayDescriptor", "descriptorWithDataType:shape:", Id(MPSDataType, Id))          \
  X(Method, prefer_packed_rows, "MPSNDArrayDescriptor", "setPreferPackedRows:", void(bool))                           \
  X(Factory, array_in_buffer, "MPSNDArray", "initWithBuffer:offset:descriptor:", Id(Id, UInt, Id))                    \
  X(Method, export_data, "MPSNDArray", "exportDataWithCommandBuffer:toBuffer:destinationDataType:offset:rowStrides:", \
    void(Id, Id, MPSDataType, UInt, Int*))                                                                            \
  X(Factory, tensor_data, "MPSGraphTensorData", "initWithMPSNDArray:", Id(Id))                                        \
  X(Factory, graph_device, "MPSGraphDevice", "deviceWithMTLDevice:", Id(Id))                                          \
  X(Factory, shaped_type, "MPSGraphShapedType", "initWithShape:dataType:", Id(Id, MPSDataType))                       \
  X(Method, feed_tensors, "MPSGraphExecutable", "feedTensors", Id())                                                  \
  X(Method, target_tensors, "MPSGraphExecutable", "targetTensors", Id())                                              \
  X(Method, encode, "MPSGraphExecutable",                                                                             \
    "encodeToCommandBuffer:inputsArray:resultsArray:executionDescriptor:", Id(Id, Id, Id, Id))                        \
  X(Factory, conv2d_descriptor, "MPSGraphConvolution2DOpDescriptor",                                                  \
    "descriptorWithStrideInX:strideInY:dilationRateInX:dilationRateInY:groups:paddingLeft:"                           \
    "paddingRight:paddingTop:paddingBottom:paddingStyle:dataLayout:weightsLayout:",                                   \
    Id(UInt, UInt, UInt, UInt, UInt, UInt, UInt, UInt, UInt, MPSGraphPaddingStyle, Layout, Layout))                   \
  X(Factory, conv3d_descriptor, "MPSGraphConvolution3DOpDescriptor",                                                  \
    "descriptorWithStrideInX:strideInY:strideInZ:dilationRateInX:dilationRateInY:dilationRateInZ:groups:"             \
    "paddingLeft:paddingRight:paddingTop:paddingBottom:paddingFront:paddingBack:paddingStyle:dataLayout:"             \
    "weightsLayout:",                                                                                                 \
    Id(UInt, UInt, UInt, UInt, UInt, UInt, UInt, UInt, UInt, UInt, UInt, UInt, UInt, MPSGraphPaddingStyle, Layout,    \
       Layout))                                                                                                       \
  X(Factory, compilation, "MPSGraphCompilationDescriptor", "new", Id())                                               \
  X(Method, set_optimization, "MPSGraphCompilationDescriptor", "setOptimizationLevel:", void(MPSGraphOptimization))   \
  X(Factory, graph, "MPSGraph", "new", Id())                                                                          \
  X(Method, compile, "MPSGraph",                                                                                      \
    "compileWithDevice:feeds:targetTensors:targetOperations:compilationDescriptor:", Id(Id, Id, Id, Id, Id))          \
  X(Method, placeholder, "MPSGraph", "placeholderWithShape:dataType:name:", Id(Id, MPSDataType, Id))                  \
  X(Method, constant, "MPSGraph", "constantWithData:shape:dataType:", Id(Id, Id, MPSDataType))                        \
  X(Method, coordinates, "MPSGraph", "coordinateAlongAxis:withShape:name:", Id(Int, Id, Id))                          \
  X(Method, cast, "MPSGraph", "castTensor:toType:name:", Id(Id, MPSDataType, Id))                                     \
  X(Method, reinterpret, "MPSGraph", "reinterpretCastTensor:toType:name:", Id(Id, MPSDataType, Id))                   \
  X(Method, reshape, "MPSGraph", "reshapeTensor:withShape:name:", Binary)                                             \
  X(Method, transpose, "MPSGraph", "transposeTensor:permutation:name:", Binary)                                       \
  X(Method, broadcast, "MPSGraph", "broadcastTensor:toShape:name:", Binary)                                           \
  X(Method, slice, "MPSGraph", "sliceTensor:dimension:start:length:name:", Id(Id, UInt, Int, Int, Id))                \
  X(Method, identity, "MPSGraph", "identityWithTensor:name:", Unary)                                                  \
  X(Method, negative, "MPSGraph", "negativeWithTensor:name:", Unary)                                                  \
  X(Method, absolute, "MPSGraph", "absoluteWithTensor:name:", Unary)                                                  \
  X(Method, floor, "MPSGraph", "floorWithTensor:name:", Unary)                                                        \
  X(Method, rint, "MPSGraph", "rintWithTensor:name:", Unary)                                                          \
  X(Method, sqrt, "MPSGraph", "squareRootWithTensor:name:", Unary)                                                    \
  X(Method, rsqrt, "MPSGraph", "reciprocalSquareRootWithTensor:name:", Unary)                                         \
  X(Method, exp, "MPSGraph", "exponentWithTensor:name:", Unary)                                                       \
  X(Method, log, "MPSGraph", "logarithmWithTensor:name:", Unary)                                                      \
  X(Method, sin, "MPSGraph", "sinWithTensor:name:", Unary)                                                            \
  X(Method, cos, "MPSGraph", "cosWithTensor:name:", Unary)                                                            \
  X(Method, tanh, "MPSGraph", "tanhWithTensor:name:", Unary)                                                          \
  X(Method, atanh, "MPSGraph", "atanhWithTensor:name:", Unary)                                                        \
  X(Method, erf, "MPSGraph", "erfWithTensor:name:", Unary)                                                            \
  X(Method, sigmoid, "MPSGraph", "sigmoidWithTensor:name:", Unary)                                                    \
  X(Method, is_nan, "MPSGraph", "isNaNWithTensor:name:", Unary)                                                       \
  X(Method, add, "MPSGraph", "additionWithPrimaryTensor:secondaryTensor:name:", Binary)                               \
  X(Method, subtract, "MPSGraph", "subtractionWithPrimaryTensor:secondaryTensor:name:", Binary)                       \
  X(Method, multiply, "MPSGraph", "multiplicationWithPrimaryTensor:secondaryTensor:name:", Binary)                    \
  X(Method, divide, "MPSGraph", "divisionWithPrimaryTensor:secondaryTensor:name:", Binary)                            \
  X(Method, power, "MPSGraph", "powerWithPrimaryTensor:secondaryTensor:name:", Binary)                                \
  X(Method, atan2, "MPSGraph", "atan2WithPrimaryTensor:secondaryTensor:name:", Binary)                                \
  X(Method, maximum, "MPSGraph", "maximumWithPrimaryTensor:secondaryTensor:name:", Binary)                            \
  X(Method, minimum, "MPSGraph", "minimumWithPrimaryTensor:secondaryTensor:name:", Binary)                            \
  X(Method, maximum_or_nan, "MPSGraph", "maximumWithNaNPropagationWithPrimaryTensor:secondaryTensor:name:", Binary)   \
  X(Method, minimum_or_nan, "MPSGraph", "minimumWithNaNPropagationWithPrimaryTensor:secondaryTensor:name:", Binary)   \
  X(Method, equal, "MPSGraph", "equalWithPrimaryTensor:secondaryTensor:name:", Binary)                                \
  X(Method, not_equal, "MPSGraph", "notEqualWithPrimaryTensor:secondaryTensor:name:", Binary)                         \
  X(Method, less, "MPSGraph", "lessThanWithPrimaryTensor:secondaryTensor:name:", Binary)                              \
  X(Method, less_or_equal, "MPSGraph", "lessThanOrEqualToWithPrimaryTensor:secondaryTensor:name:", Binary)            \
  X(Method, logical_or, "MPSGraph", "logicalORWithPrimaryTensor:secondaryTensor:name:", Binary)                       \
  X(Method, bit_and, "MPSGraph", "bitwiseANDWithPrimaryTensor:secondaryTensor:name:", Binary)                         \
  X(Method, bit_xor, "MPSGraph", "bitwiseXORWithPrimaryTensor:secondaryTensor:name:", Binary)                         \
  X(Method, shift_right, "MPSGraph", "bitwiseRightShiftWithPrimaryTensor:secondaryTensor:name:", Binary)              \
  X(Method, matmul, "MPSGraph", "matrixMultiplicationWithPrimaryTensor:secondaryTensor:name:", Binary)                \
  X(Method, select, "MPSGraph", "selectWithPredicateTensor:truePredicateTensor:falsePredicateTensor:name:", Ternary)  \
  X(Method, sum, "MPSGraph", "reductionSumWithTensor:axis:name:", AlongAxis)                                          \
  X(Method, product, "MPSGraph", "reductionProductWithTensor:axis:name:", AlongAxis)                                  \
  X(Method, greatest, "MPSGraph", "reductionMaximumWithTensor:axis:name:", AlongAxis)                                 \
  X(Method, least, "MPSGraph", "reductionMinimumWithTensor:axis:name:", AlongAxis)                                    \
  X(Method, greatest_or_nan, "MPSGraph", "reductionMaximumPropagateNaNWithTensor:axis:name:", AlongAxis)              \
  X(Method, least_or_nan, "MPSGraph", "reductionMinimumPropagateNaNWithTensor:axis:name:", AlongAxis)                 \
  X(Method, cumulative_sum, "MPSGraph", "cumulativeSumWithTensor:axis:name:", AlongAxis)                              \
  X(Method, argsort, "MPSGraph", "argSortWithTensor:axis:name:", AlongAxis)                                           \
  X(Method, gather, "MPSGraph", "gatherAlongAxis:withUpdatesTensor:indicesTensor:name:", Id(Int, Id, Id, Id))         \
  X(Method, scatter, "MPSGraph", "scatterAlongAxis:withDataTensor:updatesTensor:indicesTensor:mode:name:",            \
    Id(Int, Id, Id, Id, MPSGraphScatterMode, Id))                                                                     \
  X(Method, conv2d, "MPSGraph", "convolution2DWithSourceTensor:weightsTensor:descriptor:name:", Ternary)              \
  X(Method, conv2d_data_grad, "MPSGraph",                                                                             \
    "convolution2DDataGradientWithIncomingGradientTensor:weightsTensor:outputShape:"                                  \
    "forwardConvolutionDescriptor:name:",                                                                             \
    Gradient)                                                                                                         \
  X(Method, conv2d_weight_grad, "MPSGraph",                                                                           \
    "convolution2DWeightsGradientWithIncomingGradientTensor:sourceTensor:outputShape:"                                \
    "forwardConvolutionDescriptor:name:",                                                                             \
    Gradient)                                                                                                         \
  X(Method, conv3d, "MPSGraph", "convolution3DWithSourceTensor:weightsTensor:descriptor:name:", Ternary)              \
  X(Method, conv3d_data_grad, "MPSGraph",                                                                             \
    "convolution3DDataGradientWithIncomingGradientTensor:weightsTensor:outputShape:"                                  \
    "forwardConvolutionDescriptor:name:",                                                                             \
    Gradient)                                                                                                         \
  X(Method, conv3d_weight_grad, "MPSGraph",                                                                           \
    "convolution3DWeightsGradientWithIncomingGradientTensor:sourceTensor:outputShape:"                                \
    "forwardConvolutionDescriptor:name:",                                                                             \
    Gradient)

#define VL_DEFINE_ENUMERATOR(type, name, value) inline constexpr type name{value};
#define VL_DEFINE_MESSAGE(kind, name, owner, selector, signature) \
  inline constexpr kind<signature> name{owner, selector};
VL_METAL_ENUMERATORS(VL_DEFINE_ENUMERATOR)
VL_METAL_MESSAGES(VL_DEFINE_MESSAGE)
#undef VL_DEFINE_ENUMERATOR
#undef VL_DEFINE_MESSAGE
// NOLINTEND(performance-enum-size,bugprone-macro-parentheses)

}  // namespace volute::metal::api
