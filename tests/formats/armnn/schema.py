"""The tables of Arm NN 24.05's schema, and a way to write one from a dictionary.

A field is name:kind. Kinds are b (byte, bool or enumeration), i (32-bit integer), f (float),
s (string), c (a Connection), a table's name, or a list of those in brackets. With * the value
brings its own kind. A field that is left out has the schema's default.
"""

from typing import NamedTuple

import flatbuffers
import numpy as np


def fields(kind, names):
    return " ".join(f"{name}:{kind}" for name in names.split())


PADS = fields("i", "padLeft padRight padTop padBottom")
PADS_3D = f"{PADS} padFront:i padBack:i"
CONV = f"{PADS} strideX:i strideY:i dilationX:i dilationY:i biasEnabled:b dataLayout:b"
POOL_END = "outputShapeRounding:b paddingMethod:b dataLayout:b"
ORIGINS = "concatAxis:i numViews:i numDimensions:i viewOrigins:[UintVector]"
LSTM_FLAGS = fields("b", "cifgEnabled peepholeEnabled projectionEnabled layerNormEnabled")
LSTM = f"activationFunc:i clippingThresCell:f clippingThresProj:f {LSTM_FLAGS}"
LSTM_FIRST = """inputToForgetWeights inputToCellWeights inputToOutputWeights
    recurrentToForgetWeights recurrentToCellWeights recurrentToOutputWeights
    forgetGateBias cellBias outputGateBias inputToInputWeights recurrentToInputWeights"""
LSTM_NORMS = """inputLayerNormWeights forgetLayerNormWeights cellLayerNormWeights
    outputLayerNormWeights"""
WEIGHTS = fields("ConstTensor", "weights biases")

# In the order of the union Layer, from 1: each one's descriptor, and the fields that follow it.
LAYERS = {
    "Activation": ["activationFunction:b a:f b:f"],
    "Addition": [],
    "BatchToSpaceNd": ["blockShape:[i] crops:[i] dataLayout:b"],
    "BatchNormalization": ["eps:f dataLayout:b", fields("ConstTensor", "mean variance beta gamma")],
    "Constant": [None, "input:ConstTensor"],
    "Convolution2d": [CONV, WEIGHTS],
    "DepthwiseConvolution2d": [CONV, WEIGHTS],
    "FullyConnected": ["biasEnabled:b transposeWeightsMatrix:b constantWeights:b", WEIGHTS],
    "Input": [],
    "Multiplication": [],
    "Output": [],
    "Permute": ["dimMappings:[i]"],
    "Pooling2d": [f"poolType:b {PADS} poolWidth:i poolHeight:i strideX:i strideY:i {POOL_END}"],
    "Reshape": ["targetShape:[i]"],
    "Softmax": ["beta:f axis:i"],
    "SpaceToBatchNd": ["blockShape:[i] padList:[i] dataLayout:b"],
    "Division": [],
    "Minimum": [],
    "Equal": [],
    "Maximum": [],
    "Normalization": [
        "normChannelType:b normMethodType:b normSize:i alpha:f beta:f k:f dataLayout:b"
    ],
    "Pad": ["padList:[i] padValue:f paddingMode:b"],
    "Rsqrt": [],
    "Floor": [],
    "Greater": [],
    "ResizeBilinear": [
        "targetWidth:i targetHeight:i dataLayout:b alignCorners:b halfPixelCenters:b"
    ],
    "Subtraction": [],
    "StridedSlice": [
        "begin:[i] end:[i] stride:[i] beginMask:i endMask:i shrinkAxisMask:i ellipsisMask:i"
        " newAxisMask:i dataLayout:b"
    ],
    "Gather": ["axis:i"],
    "Mean": ["axis:[i] keepDims:b"],
    "Merger": [ORIGINS],
    "L2Normalization": ["dataLayout:b eps:f"],
    "Splitter": ["origins:OriginsDescriptor viewSizes:[UintVector] hasAxis:b axis:i"],
    "DetectionPostProcess": [
        "maxDetections:i maxClassesPerDetection:i detectionsPerClass:i nmsScoreThreshold:f"
        " nmsIouThreshold:f numClasses:i useRegularNms:b scaleX:f scaleY:f scaleW:f scaleH:f",
        "anchors:ConstTensor",
    ],
    "Lstm": [LSTM, "inputParams:LstmInputParams"],
    "QuantizedLstm": [None, "inputParams:QuantizedLstmInputParams"],
    "Quantize": [],
    "Dequantize": [],
    "Merge": [],
    "Switch": [],
    "Concat": [ORIGINS],
    "SpaceToDepth": ["blockSize:i dataLayout:b"],
    "Prelu": [],
    "TransposeConvolution2d": [f"{PADS} strideX:i strideY:i biasEnabled:b dataLayout:b", WEIGHTS],
    "Resize": [
        "targetHeight:i targetWidth:i method:b dataLayout:b alignCorners:b halfPixelCenters:b"
    ],
    "Stack": ["axis:i numInputs:i inputShape:[i]"],
    "Abs": [],
    "ArgMinMax": ["argMinMaxFunction:b axis:i"],
    "Slice": ["begin:[i] size:[i]"],
    "DepthToSpace": ["blockSize:i dataLayout:b"],
    "InstanceNormalization": ["gamma:f beta:f eps:f dataLayout:b"],
    "LogSoftmax": ["beta:f axis:i"],
    "Comparison": ["operation:b"],
    "StandIn": ["numInputs:i numOutputs:i"],
    "ElementwiseUnary": ["operation:b"],
    "Transpose": ["dimMappings:[i]"],
    "QLstm": [
        f"{LSTM_FLAGS} cellClip:f projectionClip:f inputIntermediateScale:f"
        " forgetIntermediateScale:f cellIntermediateScale:f outputIntermediateScale:f"
        " hiddenStateZeroPoint:i hiddenStateScale:f",
        "inputParams:QLstmInputParams",
    ],
    "Fill": ["value:f"],
    "Rank": [],
    "LogicalBinary": ["operation:b"],
    "Reduce": ["keepDims:b axis:[i] reduceOperation:b"],
    "Cast": [],
    "Shape": [],
    "UnidirectionalSequenceLstm": [f"{LSTM} timeMajor:b", "inputParams:LstmInputParams"],
    "ChannelShuffle": ["axis:i numGroups:i"],
    "Convolution3d": [
        f"{PADS_3D} strideX:i strideY:i strideZ:i dilationX:i dilationY:i dilationZ:i"
        " biasEnabled:b dataLayout:b"
    ],
    "Pooling3d": [
        f"poolType:b {PADS_3D} poolWidth:i poolHeight:i poolDepth:i strideX:i strideY:i strideZ:i"
        f" {POOL_END}"
    ],
    "GatherNd": [],
    "BatchMatMul": [fields("b", "transposeX transposeY adjointX adjointY dataLayoutX dataLayoutY")],
    "ElementwiseBinary": ["operation:b"],
    "ReverseV2": [],
    "Tile": ["m_Multiples:[i]"],
    "ScatterNd": ["m_Function:b m_InputEnabled:b m_Axis:i m_AxisEnabled:b"],
}
CODES = {name: code for code, name in enumerate(LAYERS, 1)}

TABLES = {
    "SerializedGraph": "layers:[AnyLayer] inputIds:[i] outputIds:[i] featureVersions:Versions",
    "Versions": "bindingIdsScheme:i weightsLayoutScheme:i constantTensorsAsInputs:i",
    "AnyLayer": "layer_type:b layer:*",
    "LayerBase": "index:i layerName:s layerType:i inputSlots:[InputSlot] outputSlots:[OutputSlot]",
    "BindableLayerBase": "base:LayerBase layerBindingId:i",
    "InputSlot": "index:i connection:c isOverridden:b overriddenTensorInfo:TensorInfo",
    "OutputSlot": "index:i tensorInfo:TensorInfo",
    "TensorInfo": "dimensions:[i] dataType:b quantizationScale:f quantizationOffset:i"
    " quantizationScales:[f] quantizationDim:i dimensionality:i dimensionSpecificity:[b]"
    " isConstant:b",
    "ConstTensor": "info:TensorInfo data_type:b data:Data",
    "Data": "data:[*]",
    "UintVector": "data:[i]",
    "OriginsDescriptor": ORIGINS,
    "LstmInputParams": fields(
        "ConstTensor",
        f"""{LSTM_FIRST} cellToInputWeights inputGateBias projectionWeights projectionBias
        cellToForgetWeights cellToOutputWeights {LSTM_NORMS}""",
    ),
    "QLstmInputParams": fields(
        "ConstTensor",
        f"""{LSTM_FIRST} inputGateBias projectionWeights projectionBias cellToInputWeights
        cellToForgetWeights cellToOutputWeights {LSTM_NORMS}""",
    ),
    "QuantizedLstmInputParams": fields(
        "ConstTensor",
        """inputToInputWeights inputToForgetWeights inputToCellWeights inputToOutputWeights
        recurrentToInputWeights recurrentToForgetWeights recurrentToCellWeights
        recurrentToOutputWeights inputGateBias forgetGateBias cellBias outputGateBias""",
    ),
}
for layer, parts in LAYERS.items():
    TABLES[f"{layer}Layer"] = f"base:{'Bindable' * (layer in ('Input', 'Output'))}LayerBase"
    if parts and parts[0]:
        TABLES[f"{layer}Descriptor"] = parts[0]
        TABLES[f"{layer}Layer"] += f" descriptor:{layer}Descriptor"
    TABLES[f"{layer}Layer"] += " " + "".join(parts[1:])

# "future" is the field that a later schema would add.
FIELDS = {
    name: dict(field.split(":") for field in f"{text} future:i".split())
    for name, text in TABLES.items()
}
NUMBERS = {"b": np.uint8, "i": np.int32, "f": np.float32}


class Member(NamedTuple):
    """Of a union."""

    table: str
    values: dict


def write_list(builder, kind, values):
    if kind == "*":
        return builder.CreateNumpyVector(values.ravel())
    if kind in NUMBERS:
        return builder.CreateNumpyVector(np.asarray(values).astype(NUMBERS[kind]))
    offsets = [write_table(builder, kind, value) for value in values]
    builder.StartVector(4, len(offsets), 4)
    for offset in reversed(offsets):
        builder.PrependUOffsetTRelative(offset)
    return builder.EndVector()


def write_table(builder, table, values):
    kinds, offsets = FIELDS[table], {}
    for name, value in values.items():
        kind = kinds[name]
        if kind == "s":
            offsets[name] = builder.CreateString(value)
        elif kind == "*":
            offsets[name] = write_table(builder, *value)
        elif kind[0] == "[":
            offsets[name] = write_list(builder, kind[1:-1], value)
        elif kind in FIELDS:
            offsets[name] = write_table(builder, kind, value)
    builder.StartObject(len(kinds))
    for slot, (name, kind) in enumerate(kinds.items()):
        if name not in values:
            continue
        if name in offsets:
            builder.PrependUOffsetTRelative(offsets[name])
        elif kind == "c":
            builder.Prep(4, 8)
            builder.PrependUint32(values[name][1])
            builder.PrependUint32(values[name][0])
        elif kind == "f":
            builder.PrependFloat32(values[name])
        else:
            (builder.PrependUint8 if kind == "b" else builder.PrependInt32)(int(values[name]))
        builder.Slot(slot)
    return builder.EndObject()


def serialize(graph, identifier=None):
    """Arm NN itself writes no identifier."""
    builder = flatbuffers.Builder()
    builder.Finish(write_table(builder, "SerializedGraph", graph), identifier)
    return bytes(builder.Output())
