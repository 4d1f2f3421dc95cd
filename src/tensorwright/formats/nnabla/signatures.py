"""The functions of nnabla 1.39 and their arguments, in the order that numbers them in a binary graph.

A file leaves out an argument that is zero, false or empty, whatever default the Python call has.
"""

import re
from functools import cache

# An entry starts at the margin: the functions that share a signature, then its arguments as name:type.
_TABLE = """
ACos ACosh ASin ASinh ATan ATan2 ATanh Abs AbsoluteError AdaptiveSeparableConvolution AddN Assign BatchDet BatchInv
    BatchLogdet BinaryCrossEntropy BinaryError BinarySigmoid BinaryTanh BoolGather BoolScatter Ceil ClipGradByValue
    Cos Cosh DequantizeLinear Embed Equal Erf Exp Floor GELU GatherNd GlobalAveragePooling Greater GreaterEqual
    HardSigmoid HardTanh Identity IsInf IsNaN Less LessEqual Log LogSigmoid LogicalAnd LogicalNot LogicalOr
    LogicalXor MatrixDiag MatrixDiagPart Maximum2 Minimum2 Mish MulN NonZero NotEqual ReLU6 ReduceMean ReduceSum
    Round Sigmoid SigmoidCrossEntropy Sin Sinc Sinh SoftSign SquaredError Swish Tan Tanh TanhShrink Unlink
    WarpByFlow Where
Add2 BcAdd2 Div2 Mul2 Pow2 ReLU Sub2 inplace:bool
AddScalar MulScalar PowScalar val:double inplace:bool
Affine KLMultinomial PReLU base_axis:int
AffineGrid size:ints align_corners:bool
Arange start:float stop:float step:float
AveragePooling kernel:shape stride:shape ignore_border:bool pad:shape channel_last:bool including_pad:bool
BatchCholesky upper:bool
BatchMatmul transpose_a:bool transpose_b:bool
BatchNormalization axes:ints decay_rate:float eps:float batch_stat:bool no_scale:bool no_bias:bool
BinaryConnectAffine BinaryWeightAffine base_axis:int quantize_zero_to:float
BinaryConnectConvolution BinaryWeightConvolution base_axis:int pad:shape stride:shape dilation:shape group:int
    quantize_zero_to:float
BitShift direction:text
BoolFill value:float
Broadcast OneHot shape:shape
BroadcastTo CReLU CategoricalCrossEntropy Concatenate ConfusionMatrix LogSoftmax ScatterAdd Softmax
    SoftmaxCrossEntropy Split Stack axis:int
CELU alpha:double axis:int
ClipGradByNorm clip_norm:float axes:ints
Constant val:float shape:shape
Convolution base_axis:int pad:shape stride:shape dilation:shape group:int channel_last:bool
CumProd CumSum axis:int exclusive:bool reverse:bool
Deconvolution base_axis:int pad:shape stride:shape dilation:shape group:int channel_last:bool output_padding:shape
DeformableConvolution base_axis:int pad:shape stride:shape dilation:shape group:int deformable_group:int
    channel_last:bool
DepthwiseConvolution base_axis:int pad:shape stride:shape dilation:shape multiplier:int
DepthwiseDeconvolution base_axis:int pad:shape stride:shape dilation:shape divisor:int
Dropout p:double seed:int
ELU alpha:double
Einsum equation:text
EpsilonInsensitiveLoss epsilon:float
EqualScalar GreaterEqualScalar GreaterScalar LessEqualScalar LessScalar MaximumScalar MinimumScalar NotEqualScalar
    RDivScalar RPowScalar RSubScalar ResetInf ResetNaN val:double
EyeLike k:int
FFT IFFT signal_ndim:int normalized:bool
FixedPointQuantize sign:bool n:int delta:float ste_fine_grained:bool
Flip Transpose axes:ints
FusedBatchNormalization axes:ints decay_rate:float eps:float batch_stat:bool nonlinearity:text
FusedConvolution base_axis:int pad:shape stride:shape dilation:shape group:int channel_last:bool decay_rate:float
    eps:float batch_stat:bool nonlinearity:text nonlinearity_args:floats pad_mode:text constant_value:float
GRU LSTM num_layers:int dropout:float bidirectional:bool training:bool
Gather axis:int batch_dims:int
GroupNormalization num_groups:int channel_axis:int batch_axis:ints eps:float no_scale:bool no_bias:bool
HuberLoss delta:float
INQAffine base_axis:int num_bits:int inq_iterations:ints selection_algorithm:text seed:int
INQConvolution base_axis:int pad:shape stride:shape dilation:shape group:int num_bits:int inq_iterations:ints
    selection_algorithm:text seed:int
ISTFT window_size:int stride:int fft_size:int window_type:text center:bool pad_mode:text as_stft_backward:bool
ImageAugmentation shape:shape pad:shape min_scale:float max_scale:float angle:float aspect_ratio:float
    distortion:float flip_lr:bool flip_ud:bool brightness:float brightness_each:bool contrast:float
    contrast_center:float contrast_each:bool noise:float seed:int
InstanceNormalization channel_axis:int batch_axis:ints eps:float no_scale:bool no_bias:bool
Interpolate output_size:ints mode:text align_corners:bool half_pixel:bool half_pixel_for_nn:bool channel_last:bool
LayerNormalization batch_axis:ints eps:float no_scale:bool no_bias:bool
LeakyReLU alpha:float inplace:bool
Linspace start:float stop:float num:int
LogicalAndScalar LogicalOrScalar LogicalXorScalar val:bool
Max Min axes:ints keep_dims:bool with_index:bool only_index:bool
MaxPooling MaxPoolingBackward SumPooling kernel:shape stride:shape ignore_border:bool pad:shape channel_last:bool
Mean Prod Sum axes:ints keep_dims:bool
MeanSubtraction base_axis:int update_running_mean:bool
Meshgrid ij_indexing:bool
MinMaxQuantize decay:float x_min_max:bool ema:bool ste_fine_grained:bool eps:float
Mod2 fmod:bool
NmsDetection2d thresh:float nms:float nms_per_class:bool
Norm p:float axes:ints keep_dims:bool
NormNormalization p:float axes:ints eps:float
ONNXNonMaxSuppression center_point_box:int max_output_boxes_per_class:int iou_threshold:float score_threshold:float
ONNXResize roi:floats scales:floats sizes:ints mode:text coordinate_transformation_mode:text cubic_coeff_a:float
    exclude_outside:int extrapolation_value:float nearest_mode:text
PackPaddedSequence batch_first:bool
Pad pad_width:ints mode:text constant_value:float
PadPackedSequence batch_first:bool padding_value:float total_length:int
PatchCorrelation patch:shape shift:shape patch_step:shape shift_step:shape padding:shape
Pow2Quantize sign:bool with_zero:bool n:int m:int ste_fine_grained:bool
Prune rate:float
QuantizeLinear round_mode:text narrow_range:bool dtype:int
RNN num_layers:int nonlinearity:text dropout:float bidirectional:bool training:bool
Rand low:float high:float shape:shape seed:int
RandBeta alpha:float beta:float shape:shape seed:int
RandBinomial n:int p:float shape:shape seed:int
RandGamma k:float theta:float shape:shape seed:int
Randint low:int high:int shape:shape seed:int
Randn mu:float sigma:float shape:shape seed:int
RandomChoice shape:shape replace:bool seed:int
RandomCrop shape:shape base_axis:int seed:int
RandomErase prob:float area_ratios:floats aspect_ratios:floats replacements:floats n:int share:bool inplace:bool
    base_axis:int seed:int channel_last:bool ste_fine_grained:bool
RandomFlip axes:ints base_axis:int seed:int
RandomShift shifts:ints border_mode:text constant_value:float base_axis:int seed:int
Reshape shape:shape inplace:bool
RoiAlign output_size:shape spatial_scale:floats sampling_ratio:int channel_last:bool
SELU scale:double alpha:double
STFT window_size:int stride:int fft_size:int window_type:text center:bool pad_mode:text as_istft_backward:bool
ScatterNd shape:ints add:bool
SearchSorted right:bool
Shape start:int end:int
Shift shifts:ints border_mode:text
Sign alpha:float
Sink one_input_grad:bool
Slice start:ints stop:ints step:ints
SoftPlus beta:double
Sort axis:int reverse:bool with_index:bool only_index:bool
SpectralNorm dim:int itr:int eps:float test:bool output_u:bool
SyncBatchNormalization comm:other group:text axes:ints decay_rate:float eps:float batch_stat:bool
TensorNormalization axes:ints eps:float no_scale:bool no_bias:bool
Tile reps:ints
TopKData k:int abs:bool reduce:bool base_axis:int largest:bool with_index:bool
TopKGrad k:int abs:bool base_axis:int
TopNError axis:int n:int
Trilu k:int upper:bool
Unique flatten:bool axis:int sorted:bool with_index:bool with_inverse:bool with_counts:bool
Unpooling kernel:shape channel_last:bool
VATNoise base_axis:int eps:float
WarpByGrid mode:text padding_mode:text align_corners:bool channel_last:bool
WeightNormalization dim:int eps:float
WeightStandardization channel_axis:int eps:float
"""
_IRREGULAR = {
    **{name: name.lower() for name in ("ReLU", "CReLU", "PReLU", "SoftPlus", "CumSum", "CumProd", "SearchSorted")},
    "LeakyReLU": "leaky_relu",
    "ResetNaN": "reset_nan",
}


@cache
def signatures() -> dict[str, dict[str, str]]:
    """Function -> argument -> type."""
    found = {}
    for entry in _TABLE.replace("\n ", " ").splitlines():
        words = [word.partition(":") for word in entry.split()]
        arguments = {name: kind for name, _, kind in words if kind}
        found.update({name: arguments for name, _, kind in words if not kind})
    return found


def arguments_key(function: str) -> str:
    """The field that holds a function's arguments: mul_scalar_param for MulScalar."""
    words = re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", function).lower()
    return f"{_IRREGULAR.get(function, words)}_param"
