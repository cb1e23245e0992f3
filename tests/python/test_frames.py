"""Inputs that take a camera's frames, against Pillow and the standards' formulas."""

import pickle

import numpy as np
import pytest
from onnx import helper
from PIL import Image

import ulna
from harness.command import echo_model, save_model, with_metadata
from ulna import Frame

RANDOM = np.random.default_rng(0)
RAW = {"mean": 0, "std": 1}


def noise(*shape):
    return RANDOM.integers(0, 256, shape, np.uint8)


@pytest.fixture
def load(tmp_path):
    def load(frame, shape=(1, 12, 16, 3), dtype="float32", **options):
        content = echo_model(tmp_path, dtype, list(shape)).read_bytes()
        return ulna.load(content, frame=frame, **options)

    return load


def bilinear(picture, width, height):
    """Pillow's affine transform samples as OpenCV's resize does; its own resize also smooths."""
    matrix = (picture.shape[1] / width, 0, 0, 0, picture.shape[0] / height, 0)
    planes = [Image.fromarray(np.float32(plane)) for plane in picture.transpose(2, 0, 1)]
    return np.dstack(
        [p.transform((width, height), Image.AFFINE, matrix, Image.BILINEAR) for p in planes]
    )


def assert_pixels(found, expected, steps=0.51):
    np.testing.assert_allclose(found.reshape(expected.shape), expected, rtol=0, atol=steps)


@pytest.mark.parametrize("name", ["rgb", "bgr", "rgba", "bgra"])
@pytest.mark.parametrize("size", [(301, 57), (7, 5)])
@pytest.mark.parametrize("bgr_input", [False, True])
def test_channels_reach_the_input_in_its_order(load, name, size, bgr_input):
    frame = noise(size[1], size[0], len(name))
    model = load(Frame(*size, name, bgr_input=bgr_input, **RAW))
    order = [name.index(colour) for colour in ("bgr" if bgr_input else "rgb")]
    assert_pixels(model.run(frame)[0], bilinear(frame[..., order], 16, 12))
    assert [layer.kernel.split(".")[0] for layer in model.explain().layers] == ["preprocess"]


def yuv_frame(name, y, u, v):
    if name.startswith("nv"):
        return np.concatenate([y.ravel(), np.dstack([u, v] if name == "nv12" else [v, u]).ravel()])
    y = np.pad(y, [(0, 0), (0, y.shape[1] % 2)])
    chroma = np.dstack([u, v]).reshape(y.shape)
    return np.dstack([y, chroma] if name == "yuyv" else [chroma, y])


@pytest.mark.parametrize("name", ["nv12", "nv21", "yuyv", "uyvy"])
@pytest.mark.parametrize(("width", "height"), [(64, 36), (37, 23)])
@pytest.mark.parametrize("fit", ["stretch", "crop"])
def test_full_range_yuv_is_jpegs(load, name, width, height, fit):
    rows = 2 if name.startswith("nv") else 1
    y, (u, v) = noise(height, width), noise(2, -(-height // rows), -(-width // 2))
    whole = [y, *(plane.repeat(rows, 0).repeat(2, 1)[:height, :width] for plane in (u, v))]
    rgb = np.asarray(Image.merge("YCbCr", list(map(Image.fromarray, whole))).convert("RGB"))
    if fit == "crop":
        kept = round(height * 16 / 12)
        rgb = rgb[:, (width - kept) // 2 :][:, :kept]
    model = load(Frame(width, height, name, fit=fit, full_range=True, **RAW))
    assert_pixels(model.run(yuv_frame(name, y, u, v))[0], bilinear(rgb, 16, 12), steps=1.1)
    assert [layer.kernel.split(".")[0] for layer in model.explain().layers] == ["preprocess"]


@pytest.mark.parametrize(
    ("bt709", "red", "green", "blue"),
    [
        (False, (81, 90, 240), (145, 54, 34), (41, 240, 110)),
        (True, (63, 102, 240), (173, 42, 26), (32, 240, 118)),
    ],
)
def test_the_standards_colour_bars(load, bt709, red, green, blue):
    bars = np.uint8([red, green, blue, (235, 128, 128), (16, 128, 128), (0, 128, 128)])
    model = load(Frame(2, 6, "yuyv", bt709=bt709, **RAW), shape=(1, 6, 2, 3))
    expected = 255 * np.concatenate([np.eye(3), [[1, 1, 1], [0, 0, 0], [0, 0, 0]]])
    rounding = 0.5 * 255 / 219 + 0.5 * 2.12  # of the bars' Y and U
    assert_pixels(model.run(bars[:, [0, 1, 0, 2]])[0][0, :, 1], expected, steps=rounding)


@pytest.mark.parametrize(
    "shape", [(12, 16), (1, 12, 16), (12, 16, 1), (1, 1, 12, 16), ("n", 12, 16)]
)
def test_grey_inputs(load, shape):
    frame = noise(30, 40, 3)
    grey = np.asarray(Image.fromarray(frame).convert("L"))
    expected = bilinear(grey[..., None], 16, 12)
    assert_pixels(load(Frame(40, 30, **RAW), shape).run(frame)[0], expected, steps=1.1)
    assert_pixels(load(Frame(40, 30, "grey", **RAW), shape).run(grey)[0], expected)
    nv12 = np.concatenate([grey, noise(15, 40)])
    assert_pixels(load(Frame(40, 30, "nv12", full_range=True, **RAW), shape).run(nv12)[0], expected)


def test_a_grey_frame_fills_three_channels(load):
    frame = noise(30, 40, 1)
    found = load(Frame(40, 30, "grey", **RAW)).run(frame)[0]
    assert_pixels(found, bilinear(frame, 16, 12).repeat(3, 2))


def test_a_letterbox_is_scaled_with_the_picture_and_boxes_go_back(load):
    frame, mean, std = noise(32, 64, 3), (120, 110, 100), (60, 50, 40)
    model = load(Frame(64, 32, fit="letterbox", fill=114, mean=mean, std=std), (1, 3, 12, 16))
    boxed = np.pad(bilinear(frame, 16, 8), [(2, 2), (0, 0), (0, 0)], constant_values=114)
    assert_pixels(model.run(frame)[0][0].transpose(1, 2, 0) * std + mean, boxed)
    assert model.to_frame([[4, 3, 16, 10]], pixels=True).tolist() == [[16, 4, 64, 32]]
    assert model.to_frame([0.5, 0.5, 0, 0]).tolist() == [32, 16, 0, 0]
    cropped = load(Frame(64, 24, fit="crop", **RAW))
    assert cropped.to_frame([0, 0, 1, 1]).tolist() == [16, 0, 48, 24]


@pytest.mark.parametrize(
    ("dtype", "scaling", "offset"),
    [
        ("uint8", {}, 0),
        ("int8", {}, -128),
        ("int32", {}, 0),
        ("int16", {"mean": 300}, -300),
        ("float16", RAW, 0),
    ],
)
def test_types_of_input(load, dtype, scaling, offset):
    frame = noise(12, 16, 3)
    (found,) = load(Frame(16, 12, **scaling), dtype=dtype).run(frame)
    assert found.dtype == dtype
    assert np.array_equal(found[0], frame.astype(int) + offset)


def test_open_sizes_are_the_frames_unless_they_are_given(load):
    shape, frame = ("n", 3, "h", "w"), noise(30, 40, 3)
    assert load(Frame(40, 30, **RAW), shape).run(frame)[0].shape == (1, 3, 30, 40)
    sized = load(Frame(40, 30, input_size=(8, 6), **RAW), shape)
    assert sized.run(frame)[0].shape == (1, 3, 6, 8)


@pytest.mark.parametrize(
    ("name", "shape"), [("bgr", (30, 40, 3)), ("yuyv", (30, 40, 2)), ("nv12", (45, 40))]
)
def test_views_run_as_their_copies_do(load, name, shape):
    model = load(Frame(40, 30, name, **RAW))
    large = noise(100, 61, *shape[2:])
    rows = shape[0]
    in_place = [large[:rows, :40], large[3 : rows + 3, 7:47], large[: 2 * rows : 2, :40]]
    others = [large[-rows:, -40:], large[rows:0:-1, :40], large[:rows, 40:0:-1]]
    for view in in_place + others:
        assert np.array_equal(model.run(view)[0], model.run(view.tobytes())[0])
    assert all(np.shares_memory(model._take_frames((view,))[0], large) for view in in_place)
    assert len(model.explain().layers) == 1


@pytest.mark.parametrize("gap", [0, 2 * 48, 13])
def test_padded_planes(load, gap):
    dense = noise(45, 40)
    padded = np.pad(dense, [(0, 0), (0, 8)], constant_values=7)
    content = padded[:30].tobytes() + bytes(gap) + padded[30:].tobytes()
    model = load(Frame(40, 30, "nv12", stride=48, chroma_offset=30 * 48 + gap, **RAW))
    expected = load(Frame(40, 30, "nv12", **RAW)).run(dense)[0]
    assert np.array_equal(model.run(content)[0], expected)
    assert np.array_equal(model.session().run(content + bytes(100))[0], expected)


@pytest.mark.parametrize("portable", [False, True])
def test_a_saved_model_keeps_its_frames(load, tmp_path, portable):
    model, frame = load(Frame(64, 32, "nv12", fit="letterbox", **RAW)), noise(48, 70)[:, :64]
    model.save(tmp_path / "saved.ulna", portable=portable)
    for other in (ulna.load(tmp_path / "saved.ulna"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(other.run(frame)[0], model.run(frame)[0])
        assert other.to_frame([0.25, 0.5]).tolist() == [16, 16]
    with pytest.raises(ulna.Error, match="takes frames already"):
        ulna.load(tmp_path / "saved.ulna", frame=Frame(8, 8))


@pytest.mark.parametrize(
    ("frame", "shape", "message"),
    [
        (Frame(40, 30), (1, 12, 16, 3), "does not say how pixels are scaled"),
        (Frame(0, 30, **RAW), (1, 12, 16, 3), "from 1 to 65536, not 0 and 30"),
        (Frame(40, 30, stride=119, **RAW), (1, 12, 16, 3), "has 120 bytes"),
        (Frame(40, 30, "nv12", chroma_offset=40, **RAW), (1, 12, 16, 3), "past the first plane"),
        (Frame(40, 30, bt709=True, **RAW), (1, 12, 16, 3), "for YUV, not rgb"),
        (Frame(40, 30, std=np.inf), (1, 12, 16, 3), "finite mean"),
        (Frame(40, 30, mean=(1, 2, 3)), (1, 12, 16, 1), "each of its 1 channels"),
        (Frame(40, 30, input_size=(8, 8), **RAW), (1, 12, 16, 3), "only open ones"),
        (Frame(40, 30, **RAW), (2, 12, 16, 3), "not one picture"),
        (Frame(40, 30, **RAW), (1, 640), "not one picture"),
        ({"nothing": Frame(40, 30)}, (1, 12, 16, 3), "no input 'nothing'"),
    ],
)
def test_options_that_do_not_suit_are_refused(load, frame, shape, message):
    with pytest.raises(ulna.Error, match=message):
        load(frame, shape)


def test_other_arrays_are_refused(load):
    model = load(Frame(40, 30, **RAW))
    for shape in [(30, 41, 3), (40, 30, 3), (30, 40), (3601,)]:
        with pytest.raises(ValueError, match=r"40x30 rgb frames of shape \(30, 40, 3\)"):
            model.run(noise(*shape))
    with pytest.raises(TypeError, match="frames of uint8"):
        model.run(np.zeros((30, 40, 3)))


def test_a_frame_keeps_its_place_among_other_inputs(tmp_path):
    ports = {name: ("float32", [1, 12, 16, 3]) for name in "abc"}
    nodes = [helper.make_node("Sub", ["a", "b"], ["d"]), helper.make_node("Mul", ["d", "c"], ["y"])]
    path = save_model(tmp_path / "m.onnx", nodes, ports, {"y": ports["a"]})
    model = ulna.load(
        with_metadata(path, **{"input.b.mean": "1,2,3", "input.b.std": 2}),
        frame={"b": Frame(16, 12)},
    )
    assert [port.name for port in model.inputs] == ["a", "b", "c"]
    a, frame, c = np.ones((1, 12, 16, 3)), noise(12, 20, 3)[:, :16], np.full((1, 12, 16, 3), 3.0)
    for found in (model.run(a, frame, c), model.run({"c": c, "b": frame, "a": a})):
        assert np.array_equal(found[0], (a - (frame - [1, 2, 3]) / 2) * c)
