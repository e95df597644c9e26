"""Files of Keras 1 and 2: some written here in their layouts, and real ones with their reference outputs."""

import base64
import json

import h5py
import numpy as np
import pytest
import torch
from scipy.signal import convolve2d, correlate2d

import zoo
from zoo.graph.backbones import build_backbone

RNG = np.random.default_rng(0)
KERNEL = RNG.normal(size=(2, 3, 3, 2)).astype("float32")  # filters, channels, rows, columns
DENSE = RNG.normal(size=(2 * 4 * 4, 3)).astype("float32")
PICTURE = RNG.random((3, 6, 5), dtype="float32")


def layer(kind, name, **config):
    return {"class_name": kind, "config": {"name": name, **config}}


def sequential(*layers):
    return {"class_name": "Sequential", "config": list(layers)}


def write(path, arrays, model=None, **attributes):
    """`arrays` maps layers to their named arrays."""
    with h5py.File(path, "w") as file:
        file.attrs.update(attributes)
        root = file
        if model:
            file.attrs["model_config"] = json.dumps(model).encode()
            root = file.create_group("model_weights")
        root.attrs["layer_names"] = np.array(list(arrays), dtype="S")
        for name, own in arrays.items():
            root.create_group(name).update(own)
            root[name].attrs["weight_names"] = np.array(list(own), dtype="S")
    return path


def keras1(ordering):
    """A convolution with an asymmetric kernel, then Flatten and Dense."""
    shape = [None, 3, 6, 5] if ordering == "th" else [None, 6, 5, 3]
    window = {"nb_filter": 2, "nb_row": 3, "nb_col": 2, "dim_ordering": ordering, "border_mode": "valid"}
    model = sequential(
        layer("Convolution2D", "conv", batch_input_shape=shape, bias=False, **window),
        layer("Flatten", "flatten"),
        layer("Dense", "dense", output_dim=3, bias=False, activation="softmax"),
    )
    kernel = KERNEL if ordering == "th" else KERNEL.transpose(2, 3, 1, 0)
    return model, {"conv": {"conv_W": kernel}, "flatten": {}, "dense": {"dense_W": DENSE}}


def expected_logits(ordering, backend):
    slide = convolve2d if backend == "theano" else correlate2d
    maps = np.array([sum(slide(p, k, "valid") for p, k in zip(PICTURE, f, strict=True)) for f in KERNEL])
    return (maps if ordering == "th" else maps.transpose(1, 2, 0)).ravel() @ DENSE


def run(backbone, values):
    return backbone.module(torch.as_tensor(values, dtype=torch.float32)).detach().numpy()


def outline(path):
    return build_backbone(zoo.Choice(name=str(path)), zoo.BackboneRequest(weights=False))


@pytest.mark.parametrize("backend", ["theano", "tensorflow"])
@pytest.mark.parametrize("ordering", ["th", "tf"])
def test_kernels_flip_by_backend_and_flatten_follows_ordering(tmp_path, ordering, backend):
    model, arrays = keras1(ordering)
    path = write(tmp_path / "model.h5", arrays, model, keras_version="1.2.2")
    backbone = zoo.backbone(path, preprocessing="0..1", backend=backend)
    np.testing.assert_allclose(run(backbone, PICTURE[None])[0], expected_logits(ordering, backend), atol=1e-4)


def test_the_oldest_layout_beside_json(tmp_path):
    (tmp_path / "model.json").write_text(json.dumps(keras1("th")[0]))
    with h5py.File(tmp_path / "weights.h5", "w") as file:
        file.attrs["nb_layers"] = 3
        for index, arrays in enumerate([[KERNEL], [], [DENSE]]):
            file.create_group(f"layer_{index}").update({f"param_{n}": a for n, a in enumerate(arrays)})
            file[f"layer_{index}"].attrs["nb_params"] = len(arrays)
    backbone = zoo.backbone(
        tmp_path / "model.json", weights=str(tmp_path / "weights.h5"), preprocessing="0..1", backend="theano"
    )
    np.testing.assert_allclose(run(backbone, PICTURE[None])[0], expected_logits("th", "theano"), atol=1e-4)


@pytest.mark.parametrize(("flatten", "ordering"), [({}, "th"), ({"data_format": "channels_first"}, "tf")])
def test_keras_2_records_theano_and_later_moves_channels_last_to_flatten(tmp_path, flatten, ordering):
    window = {"filters": 2, "kernel_size": [3, 2], "data_format": "channels_first", "use_bias": False}
    model = sequential(
        layer("Conv2D", "conv", batch_input_shape=[None, 3, 6, 5], **window),
        layer("Flatten", "flatten", **flatten),
        layer("Dense", "dense", units=3, use_bias=False),
    )
    arrays = {"conv": {"conv/kernel": KERNEL.transpose(2, 3, 1, 0)}, "dense": {"dense/kernel": DENSE}}
    path = write(tmp_path / "model.h5", arrays, model, keras_version="2.1.6", backend="theano")
    logits = run(zoo.backbone(path, preprocessing="0..1"), PICTURE[None])[0]
    np.testing.assert_allclose(logits, expected_logits(ordering, "theano"), atol=1e-4)
    with pytest.raises(zoo.UsageError, match="saved by theano"):
        zoo.backbone(path, preprocessing="0..1", backend="tensorflow")


@pytest.mark.parametrize("stride", [1, 2, 3])
def test_theano_pads_half_a_kernel_whatever_the_stride(tmp_path, stride):
    model, arrays = keras1("th")
    model["config"][0]["config"].update(border_mode="same", subsample=[stride, stride])
    path = write(tmp_path / "model.h5", {"conv": arrays["conv"]}, sequential(model["config"][0]))
    padded = np.pad(PICTURE, [(0, 0), (1, 1), (1, 1)])
    full = np.array([sum(convolve2d(p, k, "valid") for p, k in zip(padded, f, strict=True)) for f in KERNEL])
    maps = run(zoo.backbone(path, preprocessing="0..1", backend="theano"), PICTURE[None])[0]
    np.testing.assert_allclose(maps, full[:, :6:stride, :5:stride], atol=1e-4)


@pytest.mark.parametrize(("kind", "reduce"), [("MaxPooling2D", np.nanmax), ("AveragePooling2D", np.nanmean)])
@pytest.mark.parametrize("stride", [1, 2, 3])
@pytest.mark.parametrize("window", [2, 3, 4])
def test_same_pooling_ignores_its_padding(tmp_path, kind, reduce, stride, window):
    config = {"pool_size": [window] * 2, "strides": [stride] * 2, "padding": "same"}
    path = tmp_path / "model.json"
    path.write_text(json.dumps(sequential(layer(kind, "pool", batch_input_shape=[None, 6, 5, 3], **config))))
    counts = [-(-side // stride) for side in (6, 5)]
    totals = [
        max((count - 1) * stride + window - side, 0) for count, side in zip(counts, (6, 5), strict=True)
    ]
    padded = np.pad(PICTURE - 1, [(0, 0), *[(t // 2, t - t // 2) for t in totals]], constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (window, window), (1, 2))[
        :, ::stride, ::stride
    ]
    np.testing.assert_allclose(run(outline(path), PICTURE[None] - 1)[0], reduce(windows, (3, 4)), atol=1e-6)


def functional(*layers):
    """Each layer comes with its calls. The first is the input and the last the output."""
    entries = [{**entry, "name": entry["config"]["name"], "inbound_nodes": calls} for entry, calls in layers]
    ends = {"input_layers": [[entries[0]["name"], 0, 0]], "output_layers": [[entries[-1]["name"], 0, 0]]}
    return {"class_name": "Model", "config": {"layers": entries, **ends}}


def test_keras_1_merges_and_tf_keras_operators(tmp_path):
    model = functional(
        (layer("InputLayer", "x", batch_input_shape=[None, 2]), []),
        (layer("TFOpLambda", "plus", function="__operators__.add"), [["x", 0, 0, {"y": 3.0, "name": None}]]),
        (layer("TFOpLambda", "times", function="math.multiply"), [["plus", 0, 0, {"y": ["x", 0, 0]}]]),
        (layer("Merge", "sum", mode="sum"), [[["times", 0, 0], ["x", 0, 0]]]),
        (layer("Activation", "hard", activation="hard_sigmoid"), [[["x", 0, 0]]]),
        (layer("Merge", "join", mode="concat", concat_axis=-1), [[["sum", 0, 0], ["hard", 0, 0]]]),
    )
    backbone = zoo.backbone(write(tmp_path / "model.h5", {}, model, keras_version="2.9.0"))
    np.testing.assert_allclose(run(backbone, [[1, 2]]), [[5, 12, 0.7, 0.9]], atol=1e-6)


def test_preprocess_input_as_tf_keras_writes_it(tmp_path):
    means = np.array([103.939, 116.779, 123.68])
    reverse = [{"class_name": "__ellipsis__"}, {"start": None, "stop": None, "step": -1}]
    start = (layer("InputLayer", "x", batch_input_shape=[None, 6, 5, 3]), [])
    operators = functional(
        start,
        (
            layer("SlicingOpLambda", "bgr", function="__operators__.getitem"),
            [["x", 0, 0, {"slice_spec": reverse}]],
        ),
        (layer("TFOpLambda", "centre", function="nn.bias_add"), [["bgr", 0, 0, {"bias": list(-means)}]]),
    )
    code = [base64.b64encode(b"...preprocess_input...").decode(), [None], None]
    wrapped = functional(
        start, (layer("Lambda", "f", function=code, module="keras.applications.vgg16"), [[["x", 0, 0]]])
    )
    for model in (operators, wrapped):
        backbone = zoo.backbone(write(tmp_path / "model.h5", {}, model, keras_version="2.15.0"))
        assert backbone.std == (1 / 255,) * 3
        np.testing.assert_allclose(
            run(backbone, PICTURE[None])[0], PICTURE[::-1] - means[:, None, None], atol=1e-4
        )


@pytest.mark.parametrize(
    ("kind", "config", "expected"),
    [
        ("Resizing", {"interpolation": "area"}, [4.0, 30.0, 62.0]),
        ("Resizing", {"interpolation": "bicubic"}, [1.722, 40.0, 70.026]),
        ("Resizing", {"interpolation": "lanczos3"}, [0.295, 40.0, 69.289]),
        ("RandomCrop", {}, [10.0, 40.0, 20.0]),
    ],
)
def test_resizing_gives_what_tensorflow_2_15_gave(tmp_path, kind, config, expected):
    model = sequential(layer(kind, "resize", batch_input_shape=[None, 1, 5, 2], height=1, width=3, **config))
    backbone = zoo.backbone(write(tmp_path / "model.h5", {}, model, keras_version="2.15.0"))
    row = np.broadcast_to([0, 10, 40, 20, 90], (1, 2, 1, 5)).copy()
    np.testing.assert_allclose(run(backbone, row)[0, 0, 0], expected, atol=1e-3)


def test_what_the_file_leaves_open_is_asked_but_not_for_a_summary(tmp_path):
    path = write(tmp_path / "model.h5", keras1("th")[1], keras1("th")[0])
    with pytest.raises(zoo.UsageError, match=r"`preprocessing`.*`backend`"):
        zoo.backbone(path)
    assert run(outline(path), PICTURE[None]).shape == (1, 3)


def test_a_lambda_is_named_and_not_run(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    model = sequential(layer("Lambda", "mine", batch_input_shape=[None, 2], function=code))
    with pytest.raises(zoo.ZooError, match=r"'mine' \(Lambda\).*never run"):
        zoo.backbone(write(tmp_path / "model.h5", {}, model))
    assert not (tmp_path / "ran").exists()


def test_names_that_pytorch_cannot_take_are_mended(tmp_path):
    names = ["conv1/relu", "a.b", "a_b", "train", "class", 'say "hi"']
    model = sequential(
        *(layer("Activation", n, activation="relu", batch_input_shape=[None, 2]) for n in names)
    )
    module = zoo.backbone(write(tmp_path / "model.h5", {}, model)).module
    children = [name for name, _ in module.named_children()]
    assert children == ["conv1/relu", "a_b", "a_b_", "train_", "class_", "say__hi_"]
    assert torch.fx.symbolic_trace(module)(torch.tensor([[-1.0, 2.0]])).tolist() == [[0, 2]]


def test_wrong_files_get_clear_errors(tmp_path):
    model, arrays = keras1("th")
    options = {"preprocessing": "0..1", "backend": "theano"}
    (tmp_path / "model.json").write_text(json.dumps(model))
    (tmp_path / "half.keras").write_bytes(b"PK\x03\x04")
    with pytest.raises(zoo.UsageError, match="does not exist"):
        zoo.backbone(tmp_path / "absent.h5")
    with pytest.raises(zoo.ZooError, match="damaged"):
        zoo.backbone(tmp_path / "half.keras")
    with pytest.raises(zoo.UsageError, match="holds no weights"):
        zoo.backbone(tmp_path / "model.json", **options)
    with pytest.raises(zoo.UsageError, match="weights but no architecture"):
        zoo.backbone(write(tmp_path / "weights.h5", arrays), **options)
    with pytest.raises(zoo.ZooError, match="2 layers with weights, but the weights file has 1"):
        zoo.backbone(write(tmp_path / "fewer.h5", {"conv": arrays["conv"]}, model), **options)
    with pytest.raises(zoo.ZooError, match=r"'dense' \(Dense\).*\(32, 3\).*\(31, 3\)"):
        zoo.backbone(write(tmp_path / "other.h5", {**arrays, "dense": {"W": DENSE[1:]}}, model), **options)


def test_arrays_in_other_files_are_not_read(tmp_path):
    model, arrays = keras1("th")
    path = write(tmp_path / "model.h5", arrays, model)
    (tmp_path / "private").write_bytes(DENSE.tobytes())
    with h5py.File(path, "a") as file:
        del file["model_weights/dense/dense_W"]
        external = [(str(tmp_path / "private"), 0, DENSE.nbytes)]
        file.create_dataset("model_weights/dense/dense_W", DENSE.shape, "float32", external=external)
    with pytest.raises(zoo.ZooError, match="stored in another file"):
        zoo.backbone(path, preprocessing="0..1", backend="theano")


@pytest.mark.parametrize(
    ("name", "weights"), [("cnn_tf_model.h5", None), ("cnn_tf_config.json", "cnn_tf_weights.h5")]
)
def test_keras_1_reference(real_data, name, weights):
    folder = real_data / "keras/keras1"
    backbone = zoo.backbone(
        folder / name, weights=weights and str(folder / weights), preprocessing="0..1", backend="tensorflow"
    )
    picture = np.loadtxt(folder / "cnn_tf_input.txt").reshape(1, 3, 8, 8)  # a block of rows for each channel
    probabilities = torch.tensor(run(backbone, picture)).softmax(1)[0]
    np.testing.assert_allclose(probabilities, np.loadtxt(folder / "cnn_tf_output.txt"), atol=1e-4)


def test_keras_2_reference(real_data):
    folder = real_data / "keras/keras2"
    backbone = zoo.backbone(folder / "cnn_batch_norm.h5", preprocessing="0..1")
    outputs = run(backbone, np.load(folder / "input.npy").transpose(0, 3, 1, 2))
    np.testing.assert_allclose(outputs, np.load(folder / "predictions.npy"), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "options", "shape", "classifier"),
    [
        ("keras1/batch_to_conv2d_theano_1.h5", {"backend": "theano"}, (5, 5, 5), None),
        ("keras1/conv2d_tensorflow_1.h5", {"backend": "tensorflow"}, (6, 3, 3), None),
        ("keras2/fer2013_mini_XCEPTION.102-0.66.hdf5", {"preprocessing": "-1..1"}, (7,), "conv2d_7"),
        ("keras3/mnist_cnn.keras", {"preprocessing": "0..1"}, (10,), "dense_1"),
    ],
)
def test_other_real_files_load(real_data, name, options, shape, classifier):
    backbone = zoo.backbone(real_data / "keras" / name, **options)
    assert run(backbone, np.ones((1, *backbone.input_shape))).shape[1:] == shape
    assert backbone.classifier == classifier
