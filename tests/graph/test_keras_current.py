"""Models that Keras 3 builds and saves, against Keras 3's own answers."""

import os

import numpy as np
import pytest
import torch

import zoo
from zoo.graph.backbones import build_backbone
from zoo.progress import collected_notices
from zoo_plugins.backbones.keras.preparation import TRAINING_NOISE

os.environ["KERAS_BACKEND"] = "torch"
import keras
from keras import layers

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def vgg(data_format="channels_last"):
    shape = (14, 18, 3) if data_format == "channels_last" else (3, 14, 18)
    return keras.Sequential(
        [
            keras.Input(shape),
            layers.Conv2D(
                4, (3, 2), padding="same", activation="relu", data_format=data_format, name="conv1"
            ),
            layers.MaxPooling2D(data_format=data_format, name="pool1"),
            layers.Conv2D(5, 3, activation="relu", data_format=data_format, name="conv2"),
            layers.Flatten(data_format=data_format, name="flatten"),
            layers.Dropout(0.5),
            layers.Dense(7, activation="relu", name="fc1"),
            layers.Dense(4, activation="softmax", name="predictions"),
        ]
    )


def resnet():
    image = keras.Input((20, 16, 3))
    x = layers.ZeroPadding2D(((3, 2), (1, 3)))(image)
    x = layers.Conv2D(6, 7, strides=2, name="stem")(x)
    x = layers.Activation("relu")(layers.BatchNormalization(epsilon=1e-2)(x))
    x = layers.MaxPooling2D(3, strides=2)(layers.ZeroPadding2D(1)(x))
    y = layers.BatchNormalization(scale=False)(layers.Conv2D(6, 3, padding="same", name="branch")(x))
    x = layers.Activation("relu")(layers.Add(name="add")([x, y]))
    x = layers.GlobalAveragePooling2D(name="avg_pool")(layers.AveragePooling2D(2)(x))
    return keras.Model(image, layers.Dense(4, activation="softmax", name="predictions")(x))


def mobilenet():
    image = keras.Input((16, 15, 3))
    x = layers.Conv2D(4, 3, strides=2, padding="same", use_bias=False, name="stem")(image)
    x = layers.ReLU(6.0)(layers.BatchNormalization(center=False)(x))
    x = layers.DepthwiseConv2D((3, 2), depth_multiplier=2, padding="same", activation="hard_swish")(x)
    x = layers.Conv2D(8, 1)(x)
    gate = layers.Conv2D(8, 1)(layers.GlobalAveragePooling2D(keepdims=True)(x))
    x = layers.Multiply()([x, layers.ReLU(6.0)(gate + 3.0) * (1 / 6)])
    x = layers.Reshape((1, 1, 8))(layers.GlobalAveragePooling2D()(x))
    x = layers.Reshape((4,))(layers.Conv2D(4, 1, name="conv_preds")(layers.Dropout(0.1)(x)))
    return keras.Model(image, layers.Activation("softmax", name="predictions")(x))


def xception():
    image = keras.Input((18, 17, 3))
    x = layers.Conv2D(4, 3, activation="relu", name="stem")(image)
    shortcut = layers.BatchNormalization()(layers.Conv2D(6, 1, strides=2, padding="same")(x))
    x = layers.SeparableConv2D(5, 3, padding="same", use_bias=False, name="sepconv1")(x)
    x = layers.SeparableConv2D(6, 3, padding="same", depth_multiplier=2, activation="tanh")(x)
    x = layers.add([layers.MaxPooling2D(3, strides=2, padding="same")(x), shortcut])
    x = layers.GlobalMaxPooling2D()(x)
    return keras.Model(image, layers.Dense(4, activation="softmax", name="predictions")(x))


def nested():
    """The shape of Keras's transfer-learning guide, with a partly frozen base."""
    whole = resnet()
    base = keras.Model(whole.input, whole.get_layer("add").output, name="base")
    base.get_layer("stem").trainable = False
    top = keras.Sequential([layers.Flatten(), layers.Dense(4, name="scores"), layers.Softmax()], name="top")
    return keras.Sequential(
        [keras.Input((20, 16, 3)), layers.RandomFlip(), layers.Rescaling(2.0, -1.0), base, top]
    )


def oddments():
    image = keras.Input((9, 8, 3))
    x = layers.Normalization(mean=[0.1, 0.2, 0.3], variance=[0.5, 1.0, 2.0])(image)
    x = layers.Conv2D(6, 3, dilation_rate=2, groups=3, padding="same")(layers.Cropping2D(((1, 0), (0, 2)))(x))
    a = layers.MaxPooling2D(2, strides=1, padding="same")(layers.LeakyReLU(0.1)(x))
    b = layers.Activation("softmax")(x)
    merges = [kind()([a, b]) for kind in (layers.Subtract, layers.Average, layers.Maximum)]
    x = layers.Concatenate()(merges)
    folded = layers.Dense(3)(layers.BatchNormalization()(layers.Flatten()(x)))
    explicit = layers.Flatten()(layers.Conv2D(2, 3)(layers.Reshape((12, 12, 6))(x)))
    return keras.Model(image, layers.Dense(4, activation="softmax")(layers.Concatenate()([folded, explicit])))


def vgg_channels_first():
    return vgg("channels_first")


def saved(model, path):
    """Save `model` with weights that are all different, batch-norm's statistics too."""
    rng = np.random.default_rng(0)
    for weight in model.weights:
        spread = np.prod(weight.shape[:-1]) ** -0.5
        positive = weight.name in ("moving_variance", "variance", "gamma")
        weight.assign(
            rng.uniform(0.5, 1.5, weight.shape) if positive else rng.normal(0, spread, weight.shape)
        )
    model.save(path)
    return path


def keras_answers(model, values):
    """`values` are channels-first."""
    values = values if model.input_shape[1] == 3 else values.permute(0, 2, 3, 1)
    return model(values.numpy(), training=False).detach().cpu()


def our_answers(backbone, rgb):
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in (backbone.mean, backbone.std))
    return backbone.module((rgb - mean) / std).detach()


def pictures(backbone):
    return torch.rand(3, *backbone.input_shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
@pytest.mark.parametrize(
    ("build", "classifier"),
    [
        (vgg, "predictions"),
        (vgg_channels_first, "predictions"),
        (resnet, "predictions"),
        (mobilenet, "conv_preds"),
        (xception, "predictions"),
        (nested, "top.scores"),
    ],
)
def test_logits_match_keras(tmp_path, build, classifier, suffix):
    model = build()
    backbone = zoo.backbone(saved(model, tmp_path / f"model{suffix}"), preprocessing="0..1")
    rgb = pictures(backbone)
    # On a log scale, so that a softmax left in place would show, as would errors in small probabilities.
    ours = our_answers(backbone, rgb).log_softmax(1)
    torch.testing.assert_close(ours, keras_answers(model, rgb).log(), atol=1e-4, rtol=0)
    assert backbone.classifier == classifier
    names = {layer.name for layer in model.layers if not isinstance(layer, layers.InputLayer)}
    assert names <= dict(backbone.module.named_children()).keys()


def test_rarer_layers_match_keras(tmp_path):
    model = oddments()
    backbone = zoo.backbone(saved(model, tmp_path / "model.keras"), preprocessing="0..1")
    rgb = pictures(backbone)
    ours = our_answers(backbone, rgb).log_softmax(1)
    torch.testing.assert_close(ours, keras_answers(model, rgb).log(), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("stated", "mode"), [("caffe", "caffe"), ("torch", "torch"), ("-1..1", "tf")])
def test_preprocessing_is_that_of_keras_applications(tmp_path, stated, mode):
    model = keras.Sequential([keras.Input((4, 4, 3)), layers.Flatten(), layers.Dense(3)])
    backbone = zoo.backbone(saved(model, tmp_path / "model.keras"), preprocessing=stated)
    rgb = pictures(backbone)
    prepared = keras.applications.imagenet_utils.preprocess_input(
        (rgb * 255).permute(0, 2, 3, 1).numpy(), data_format="channels_last", mode=mode
    )
    torch.testing.assert_close(our_answers(backbone, rgb), model(prepared.copy()).cpu(), atol=1e-4, rtol=1e-5)


def test_a_grey_model_takes_rgb(tmp_path):
    model = keras.Sequential([keras.Input((4, 5, 1)), layers.Flatten(), layers.Dense(3)])
    backbone = zoo.backbone(saved(model, tmp_path / "model.keras"), preprocessing="0..255")
    rgb = pictures(backbone)
    grey = torch.einsum("bchw,c->bhw", rgb, torch.tensor([0.299, 0.587, 0.114])).unsqueeze(1)
    assert backbone.input_shape == (3, 4, 5)
    torch.testing.assert_close(
        our_answers(backbone, rgb), keras_answers(model, grey * 255), atol=1e-4, rtol=1e-5
    )


def test_json_with_its_weights_file(tmp_path):
    model = resnet()
    whole = zoo.backbone(saved(model, tmp_path / "model.keras"), preprocessing="0..1")
    (tmp_path / "model.json").write_text(model.to_json())
    model.save_weights(tmp_path / "model.weights.h5")
    apart = zoo.backbone(
        tmp_path / "model.json", preprocessing="0..1", weights=str(tmp_path / "model.weights.h5")
    )
    assert torch.equal(our_answers(apart, pictures(whole)), our_answers(whole, pictures(whole)))


def test_another_size_works_unless_a_dense_layer_fixes_it(tmp_path):
    model = xception()
    backbone = zoo.backbone(saved(model, tmp_path / "free.keras"), (24, 21), preprocessing="0..1")
    larger = keras.models.clone_model(model, keras.Input((21, 24, 3)))
    larger.set_weights(model.get_weights())
    rgb = pictures(backbone)
    torch.testing.assert_close(our_answers(backbone, rgb).softmax(1), keras_answers(larger, rgb))
    with pytest.raises(zoo.UsageError, match="only its own size, 18x14"):
        zoo.backbone(saved(vgg(), tmp_path / "fixed.keras"), 32, preprocessing="0..1")


@pytest.mark.parametrize("build", [mobilenet, nested])
def test_the_choice_rebuilds_it_without_the_file(tmp_path, build):
    path = saved(build(), tmp_path / "model.keras")
    first = zoo.backbone(path, preprocessing="caffe")
    path.unlink()
    assert tmp_path.name not in first.choice.model_dump_json()
    second = build_backbone(first.choice, zoo.BackboneRequest(first.input_shape, weights=False))
    second.module.load_state_dict(first.module.state_dict())
    assert torch.equal(our_answers(second, pictures(first)), our_answers(first, pictures(first)))


def test_unsupported_layers_are_named(tmp_path):
    class Dense(layers.Dense):
        """The user's own, under a standard name."""

    model = keras.Sequential(
        [keras.Input((4, 4, 3)), layers.UpSampling2D(name="up"), layers.Flatten(), Dense(2, name="mine")]
    )
    with pytest.raises(zoo.ZooError, match=r"'up' \(UpSampling2D\), 'mine' \(the custom layer Dense\)"):
        zoo.backbone(saved(model, tmp_path / "model.keras"), preprocessing="0..1")


def test_shared_layers_and_second_outputs_are_refused(tmp_path):
    row, twice = keras.Input((3,)), layers.Dense(3, name="twice")
    with pytest.raises(zoo.ZooError, match="'twice' is used more than once"):
        zoo.backbone(saved(keras.Model(row, twice(twice(row))), tmp_path / "shared.keras"))
    with pytest.raises(zoo.ZooError, match="one of each"):
        zoo.backbone(
            saved(keras.Model(row, [layers.Dense(2)(row), layers.Dense(2)(row)]), tmp_path / "two.keras")
        )


@pytest.mark.parametrize(
    ("build", "layer"),
    [
        (vgg, "conv2"),
        (vgg, "fc1"),
        (resnet, "branch"),
        (mobilenet, "stem"),
        (xception, "sepconv1.pointwise"),
        (nested, "base.stem"),
    ],
)
def test_surgery_goes_by_the_files_names(tmp_path, build, layer):
    backbone = zoo.backbone(saved(build(), tmp_path / "model.keras"), preprocessing="caffe")
    x = pictures(backbone)
    wider = zoo.GraphBuilder(backbone).n_out_replace(layer, 9, keep_weights=True).build()
    torch.testing.assert_close(wider(x), backbone.module(x))
    assert sum(p.numel() for p in wider.parameters()) > sum(p.numel() for p in backbone.module.parameters())
    assert zoo.GraphBuilder(backbone).replace_head(zoo.Dense(3)).build()(x).shape == (3, 3)


def behind(front, shape=(13, 10, 3)):
    """A model that shows all that `front` makes of a picture."""
    image = keras.Input(shape)
    return keras.Model(image, layers.Conv2D(3, 1)(front(image)))


def assert_matches(backbone, model):
    rgb = pictures(backbone)
    expected = keras_answers(model, rgb * 255)
    expected = expected if model.input_shape[1] == 3 else expected.permute(0, 3, 1, 2)
    torch.testing.assert_close(our_answers(backbone, rgb), expected, atol=1e-5 * expected.abs().max(), rtol=0)


APPLICATIONS = keras.applications
SCALING = {
    "tf": lambda x: APPLICATIONS.mobilenet_v2.preprocess_input(x),
    "caffe": lambda x: APPLICATIONS.resnet50.preprocess_input(keras.ops.cast(x, "float32")),
    "torch": lambda x: APPLICATIONS.densenet.preprocess_input(layers.Resizing(8, 8)(x)),
    "tf in a Lambda": lambda x: layers.Lambda(APPLICATIONS.xception.preprocess_input)(x),
    "caffe in a Lambda": lambda x: layers.Lambda(APPLICATIONS.vgg16.preprocess_input)(x),
    "torch as a Lambda's argument": lambda x: layers.Lambda(
        APPLICATIONS.imagenet_utils.preprocess_input, arguments={"mode": "torch"}
    )(x),
    "by hand": lambda x: 1 - x[..., 1:] / 255,
    "Rescaling": lambda x: layers.Rescaling(1 / 127.5, -1)(layers.RandomFlip()(x)),
}


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
@pytest.mark.parametrize("front", SCALING)
def test_a_model_that_scales_its_pictures_needs_no_option(tmp_path, front, suffix):
    model = behind(SCALING[front])
    assert_matches(zoo.backbone(saved(model, tmp_path / f"model{suffix}")), model)


@pytest.mark.parametrize("mode", ["caffe", "torch"])
def test_preprocess_input_with_channels_first(tmp_path, mode):
    image = keras.Input((3, 6, 5))
    prepared = APPLICATIONS.imagenet_utils.preprocess_input(image, "channels_first", mode)
    model = keras.Model(image, layers.Conv2D(3, 1, data_format="channels_first")(prepared))
    assert_matches(zoo.backbone(saved(model, tmp_path / "model.keras")), model)


def test_scaling_twice_is_announced_and_other_scaling_is_asked_about(tmp_path):
    with collected_notices() as notices:
        zoo.backbone(saved(behind(SCALING["tf"]), tmp_path / "model.keras"), preprocessing="-1..1")
    assert "scaled twice" in notices[0]
    with pytest.raises(zoo.UsageError, match="`preprocessing`"):
        zoo.backbone(saved(behind(layers.Rescaling(2, -1)), tmp_path / "model.keras"))


def adapted(axis):
    layer = layers.Normalization(axis=axis)
    layer.adapt(np.random.default_rng(0).uniform(0, 255, (2, 13, 10, 3)))
    return layer


FRONTS = {
    "bilinear": lambda: layers.Resizing(8, 17),
    "nearest": lambda: layers.Resizing(8, 17, "nearest"),
    "bicubic": lambda: layers.Resizing(8, 17, "bicubic"),
    "antialias": lambda: layers.Resizing(5, 17, antialias=True),
    "bicubic antialias": lambda: layers.Resizing(5, 4, "bicubic", antialias=True),
    "crop to aspect": lambda: layers.Resizing(8, 12, crop_to_aspect_ratio=True),
    "pad to aspect": lambda: layers.Resizing(8, 12, pad_to_aspect_ratio=True, fill_value=99),
    "CenterCrop": lambda: layers.CenterCrop(8, 7),
    "CenterCrop of a small picture": lambda: layers.CenterCrop(20, 9),
    "RandomCrop": lambda: layers.RandomCrop(8, 7),
    "Pipeline": lambda: layers.Pipeline([layers.RandomFlip(), layers.Rescaling(3)]),
    "Rescaling of each channel": lambda: layers.Rescaling([1, 2, 3], 0.5),
    "adapted": lambda: adapted(-1),
    "adapted as a whole": lambda: adapted(None),
    "inverted": lambda: layers.Normalization(mean=[1, 2, 3], variance=[0.1, 0.2, 0.3], invert=True),
    "resize as an operator": lambda: lambda x: keras.ops.image.resize(x, (5, 6)),
}


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
@pytest.mark.parametrize("front", FRONTS)
def test_layers_that_prepare_pictures_match_keras(tmp_path, front, suffix):
    model = behind(FRONTS[front]())
    path = saved(model, tmp_path / f"model{suffix}")
    assert_matches(zoo.backbone(path, preprocessing="0..255", backend="torch"), model)


def test_augmentation_is_passed_over_as_in_keras(tmp_path):
    given = dict.fromkeys(["RandomColorJitter", "RandomFlip", "RandomShear", "RandAugment"], ())
    given |= {"RandomTranslation": (0.3, 0.3), "RandomPosterization": (4,)}
    names = [name for name in TRAINING_NOISE if name.startswith("Rand") and hasattr(layers, name)]
    model = behind(keras.Sequential([getattr(layers, name)(*given.get(name, (0.3,))) for name in names]))
    assert_matches(zoo.backbone(saved(model, tmp_path / "model.keras"), preprocessing="0..255"), model)


def test_the_backend_is_asked_for_only_where_bicubic_resizing_acts(tmp_path):
    path = saved(behind(FRONTS["bicubic"]()), tmp_path / "model.keras")
    with pytest.raises(zoo.UsageError, match="`backend`"):
        zoo.backbone(path, preprocessing="0..255")
    assert zoo.backbone(path, (17, 8), preprocessing="0..255").input_shape == (3, 8, 17)


def test_a_free_size_is_the_one_that_the_model_resizes_to(tmp_path):
    model = behind(layers.Resizing(8, 6), (None, None, 3))
    assert zoo.backbone(saved(model, tmp_path / "model.keras"), preprocessing="0..1").input_shape == (3, 8, 6)


@pytest.mark.parametrize(
    ("front", "message"),
    [
        (lambda x: x * np.ones((10, 1), "float32"), "one value for each channel"),
        (lambda x: 1 / x, "only by fixed numbers"),
        (lambda x: x[:, ::2], "only along the channels"),
        (lambda x: layers.Lambda(lambda y: APPLICATIONS.vgg16.preprocess_input(y) * 2)(x), "never run"),
        (lambda x: layers.Resizing(10**5, 10**5)(x), "too large"),
        (lambda x: layers.ZeroPadding2D(10**5)(x), "limit is 300,000,000"),
    ],
)
def test_what_would_be_imported_wrongly_is_refused(tmp_path, front, message):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.backbone(saved(behind(front), tmp_path / "model.keras"), preprocessing="0..255")


def test_a_model_that_prepares_its_pictures_trains_exports_and_opens(tmp_path, colours):
    image = keras.Input((12, 12, 3))
    x = APPLICATIONS.resnet50.preprocess_input(layers.Resizing(8, 8)(image))
    model = keras.Model(image, layers.Dense(4)(layers.GlobalAveragePooling2D()(layers.Conv2D(6, 3)(x))))
    trained = zoo.train(colours, tmp_path / "model", backbone=str(saved(model, tmp_path / "model.keras")))
    assert trained.predict(next((colours / "red").iterdir()))[0].label == "red"
    assert zoo.load(tmp_path / "model").backbone.std == (1 / 255,) * 3
