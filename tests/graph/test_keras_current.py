"""Models that Keras 3 builds and saves, against Keras 3's own answers."""

import os

import numpy as np
import pytest
import torch

import zoo
from zoo.registry import registry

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
        positive = weight.name in ("moving_variance", "gamma")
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
    second = registry().backbone(first.choice, zoo.BackboneRequest(first.input_shape, weights=False))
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
