"""What is known of the operators of the standard domains."""

import functools
from typing import Any, NamedTuple

from onnx.onnx_cpp2py_export import defs

from structhash.adapters.onnx._frontend import text

# The operators of ONNX 1.24, by the opset that added them. Their inputs and attributes decide the
# types of their outputs, which is not so for Gradient. This is part of the fingerprint format, so
# it may not follow the installed `onnx`: of a later operator, the declared types count.
_ADDED = {
    "": {
        1: (
            "Abs Add And ArgMax ArgMin AveragePool BatchNormalization Cast Ceil Clip Concat "
            "Constant Conv ConvTranspose DepthToSpace Div Dropout Elu Equal Exp Flatten Floor "
            "GRU Gather Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool Greater HardSigmoid "
            "Hardmax Identity If InstanceNormalization LRN LSTM LeakyRelu Less Log LogSoftmax "
            "Loop LpNormalization LpPool MatMul Max MaxPool MaxRoiPool Mean Min Mul Neg Not Or "
            "PRelu Pad Pow RNN RandomNormal RandomNormalLike RandomUniform RandomUniformLike "
            "Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean "
            "ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Selu Shape Sigmoid "
            "Size Slice Softmax Softplus Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum Tanh "
            "Tile TopK Transpose Unsqueeze Upsample Xor"
        ),
        7: "Acos Asin Atan Cos Multinomial Sin Tan",
        8: "Expand Scan",
        9: (
            "Acosh Asinh Atanh Compress ConstantOfShape Cosh Erf EyeLike IsNaN MaxUnpool "
            "MeanVarianceNormalization NonZero OneHot Scatter Shrink Sign Sinh TfIdfVectorizer "
            "Where"
        ),
        10: (
            "ConvInteger DequantizeLinear IsInf MatMulInteger Mod NonMaxSuppression QLinearConv "
            "QLinearMatMul QuantizeLinear Resize ReverseSequence RoiAlign StringNormalizer "
            "ThresholdedRelu"
        ),
        11: (
            "BitShift ConcatFromSequence CumSum Det DynamicQuantizeLinear GatherElements "
            "GatherND Range Round ScatterElements ScatterND SequenceAt SequenceConstruct "
            "SequenceEmpty SequenceErase SequenceInsert SequenceLength SplitToSequence Unique"
        ),
        12: (
            "Celu Einsum GreaterOrEqual LessOrEqual NegativeLogLikelihoodLoss "
            "SoftmaxCrossEntropyLoss"
        ),
        14: "HardSwish Trilu",
        15: "Bernoulli CastLike Optional OptionalGetElement OptionalHasElement",
        16: "GridSample",
        17: (
            "BlackmanWindow DFT HammingWindow HannWindow LayerNormalization MelWeightMatrix "
            "STFT SequenceMap"
        ),
        18: (
            "BitwiseAnd BitwiseNot BitwiseOr BitwiseXor CenterCropPad Col2Im GroupNormalization "
            "Mish"
        ),
        19: "DeformConv",
        20: "AffineGrid Gelu ImageDecoder RegexFullMatch StringConcat StringSplit",
        23: "Attention RMSNormalization RotaryEmbedding",
        24: "Swish TensorScatter",
        26: "BitCast CumProd",
        27: "CausalConvWithState LinearAttention",
        28: "SwiGLU",
        29: "DequantizePacked Expm1 GeGLU GroupedMatMul Log1p LogCumSumExp Pack Unpack",
    },
    "ai.onnx.ml": {
        1: (
            "ArrayFeatureExtractor Binarizer CastMap CategoryMapper DictVectorizer "
            "FeatureVectorizer Imputer LabelEncoder LinearClassifier LinearRegressor Normalizer "
            "OneHotEncoder SVMClassifier SVMRegressor Scaler TreeEnsembleClassifier "
            "TreeEnsembleRegressor ZipMap"
        ),
        5: "TreeEnsemble",
    },
    "ai.onnx.preview": {
        1: "FlexAttention",
    },
    "ai.onnx.preview.training": {
        1: "Adagrad Adam Momentum",
    },
}
_SINCE = {
    (domain, op_type): opset
    for domain, added in _ADDED.items()
    for opset, op_types in added.items()
    for op_type in op_types.split()
}


class Listing(NamedTuple):
    is_standard: bool
    """Whether it is in the table above. Plugins put their operators in the standard domains too."""
    is_pure: bool
    """Whether the installed `onnx` defines it, and equal inputs give it equal outputs."""


@functools.lru_cache(maxsize=4096)
def listing(domain: str, op_type: str, opset: int) -> Listing:
    is_standard = _SINCE.get((domain, text(op_type)), opset + 1) <= opset
    _, newest = defs.schema_version_map().get(domain, (0, 0))
    if not 0 < opset <= newest or not defs.has_schema(op_type, opset, domain):
        return Listing(is_standard, is_pure=False)
    schema: Any = defs.get_schema(op_type, opset, domain)
    if is_standard:
        # Those that draw have a seed. The reader sees to subgraphs, and to a Dropout's mode.
        return Listing(True, op_type == "Dropout" or "seed" not in schema.attributes)
    takes_graph = any(each.type.name.startswith("GRAPH") for each in schema.attributes.values())
    return Listing(False, schema.node_determinism.name == "Deterministic" and not takes_graph)
