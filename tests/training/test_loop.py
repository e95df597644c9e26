import copy
from collections import Counter

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import zoo
from zoo.cache import cache_folder
from zoo.fit.assembly.candidate import assemble
from zoo.fit.assembly.defaults import steps_for
from zoo.fit.device import choose_device, to_device
from zoo.fit.fitting import fit
from zoo.fit.steps import batches, checkpoints
from zoo.fit.steps.augmentation import augment
from zoo.fit.steps.checkpoints import Checkpoint
from zoo.fit.steps.loop import Loop
from zoo.fit.steps.optimizer import make_optimizer, rate_factor
from zoo.preparation.prepare import prepare
from zoo.recipe.files import resolve_recipe
from zoo.recipe.methods import Augmentation, Training

EVERYTHING = {"flip": True, "shift": 0.1, "zoom": 0.1, "rotate": 10, "lighting": 0.1, "erase": 0.2}


@pytest.fixture
def train(colours, tiny, tmp_path):
    def run(**settings):
        source = {} if {"network", "backbone"} & settings.keys() else {"backbone": tiny}
        output = tmp_path / f"model-{len(list(tmp_path.iterdir()))}"
        return zoo.train(colours, output, **{"device": "cpu", "precision": "float32", **source, **settings})

    return run


def weights(model):
    tensors = load_file(model.folder / "weights.safetensors")
    return {
        name.removeprefix("network."): tensor
        for name, tensor in tensors.items()
        if name.startswith("network.")
    }


@pytest.mark.parametrize("optimizer", ["sgd", "nesterov", "adam", "adamw", "adadelta", "muon"])
def test_each_optimiser_learns_from_scratch(train, optimizer):
    model = train(backbone="small-cnn", size=16, optimizer=optimizer, epochs=12, batch_size=8)
    epochs = model.metrics["epochs"]
    assert [epoch["number"] for epoch in epochs] == list(range(13))
    assert epochs[-1]["train_loss"] < epochs[1]["train_loss"] / 2
    assert (model.accuracy, model.measured_on) == (1.0, "holdout")


@pytest.mark.parametrize("head", ["mlp", "cosine"])
def test_heads_train_on_cached_features(train, head):
    model = train(head=head, epochs=15)
    assert model.accuracy == 1
    assert zoo.load(model).summary().trainable_parameters == model.metrics["trainable_parameters"]


def test_it_takes_the_steps_of_a_plain_loop(tmp_path):
    """One batch holds every row, so the order of the rows does not matter."""
    torch.manual_seed(0)
    rows, targets = torch.randn(44, 3), torch.arange(44) % 2
    splits = ["train"] * 36 + ["valid"] * 4 + ["test"] * 4
    lines = [
        ",".join(map(str, [*row, "ab"[t], s]))
        for row, t, s in zip(rows.tolist(), targets, splits, strict=True)
    ]
    (tmp_path / "t.csv").write_text("\n".join(["x,y,z,label,split", *lines]))
    plain = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2))
    network = zoo.GraphBuilder(plain, input_shape=(3,)).build()
    settings = {
        "optimizer": "nesterov",
        "epoch_rates": [0.5, 0.1],
        "l2": 0.01,
        "label_smoothing": 0.1,
        "keep": "last",
    }
    model = zoo.train(
        tmp_path / "t.csv", tmp_path / "model", network=network, preprocess="raw", epochs=3, batch_size=36,
        precision="float32", **settings,
    )  # fmt: skip
    groups = [
        {"params": [plain[0].weight, plain[2].weight], "weight_decay": 0.01},
        {"params": [plain[0].bias, plain[2].bias]},
    ]
    optimizer = torch.optim.SGD(groups, momentum=0.9, nesterov=True)
    for rate in (0.5, 0.1, 0.1):
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.zero_grad()
        nn.functional.cross_entropy(plain(rows[:36]), targets[:36], label_smoothing=0.1).backward()
        optimizer.step()
    torch.testing.assert_close(weights(model), dict(plain.state_dict()))


@pytest.mark.parametrize("optimizer", ["nesterov", "adamw"])
def test_weights_that_are_a_slice_of_others_take_the_same_steps(optimizer):
    torch.manual_seed(0)
    whole, rows = torch.randn(2, 6), torch.randn(5, 3)

    def stepped(weight, fused):
        plain = nn.Sequential(nn.Linear(3, 2, bias=False))
        network = zoo.GraphBuilder(plain, input_shape=(3,)).build()
        next(network.parameters()).data = weight
        to_device(network, choose_device("cpu"), channels_last=False)
        stepper = make_optimizer(network, steps_for(network, Training(optimizer=optimizer), 100), fused=fused)
        for _ in range(3):
            stepper.zero_grad()
            network(rows).square().sum().backward()
            stepper.step()
        return network.state_dict()

    torch.testing.assert_close(stepped(whole.clone()[:, :3], True), stepped(whole[:, :3].clone(), False))


def test_a_seed_repeats_a_run(train):
    first, again, other = (
        weights(train(freeze="none", epochs=2, augment=EVERYTHING, keep="last", seed=s)) for s in (1, 1, 2)
    )
    torch.testing.assert_close(first, again, rtol=0, atol=0)
    assert not torch.equal(first["conv1.weight"], other["conv1.weight"])


def test_frozen_layers_stay_bit_for_bit(train, tiny):
    start = zoo.backbone(tiny).module.state_dict()
    end = weights(train(freeze="act1", epochs=2, l2=0.1, keep="last", augment={"flip": True}))
    changed = {
        name.split(".")[0]
        for name in start
        if name.split(".")[0] != "fc" and not torch.equal(start[name], end[name])
    }
    assert changed == {"conv2", "norm2"}


@pytest.mark.parametrize("limit", ["1GB", "1KB"], ids=["from the cache", "live"])
def test_several_boundaries_train_alike_from_memory_cache_and_live(train, tiny, monkeypatch, limit):
    network = (
        zoo.GraphBuilder(zoo.backbone(tiny))
        .set_feature_extractor("flatten")
        .remove_vertex_and_connections("fc")
        .add_layer("early", zoo.Dense(4, activation="relu"), "act1")
        .add_layer("both", zoo.Dense(3), "early", "flatten")
        .set_outputs("both")
        .build()
    )
    assert len(network.split().boundary) == 2
    resident = train(network=network, epochs=2, keep="last")
    monkeypatch.setattr(batches, "memory_budget", lambda: 0)
    monkeypatch.setenv("ZOO_CACHE_LIMIT", limit)
    monkeypatch.setenv("ZOO_CACHE", str(cache_folder() / "other"))
    streamed = train(network=network, epochs=2, keep="last")
    torch.testing.assert_close(weights(streamed), weights(resident))
    assert any("computed again" in note for note in streamed.metrics["notices"]) == (limit == "1KB")


def test_a_run_that_chooses_its_epoch_starts_solved_and_never_ends_worse(train):
    model = train(
        freeze="none",
        optimizer="sgd",
        learning_rate=30,
        epochs=2,
        schedule="constant",
        keep="accuracy",
        batch_norm="update",
    )
    start, *later = model.metrics["epochs"]
    assert start["accuracy"] == 1
    assert min(epoch["loss"] for epoch in later) > start["loss"]
    assert (model.metrics["kept_epoch"], model.accuracy) == (0, 1)


def test_patience_stops_a_run_that_does_not_improve(train):
    assert len(train(learning_rate=0, epochs=20, patience=2).metrics["epochs"]) == 3


def test_the_headlines_samples_have_no_effect_on_the_model(colours):
    """Once the splits are drawn, those samples are relabelled, and their files are taken away."""
    recipe = resolve_recipe(
        None, {"data": colours, "backbone": "small-cnn", "preprocess": "standardise", "epochs": 2}
    )
    data, device = prepare(recipe), choose_device("cpu", "float32")
    candidate = assemble(recipe, data)

    def fitted():
        trained = fit(candidate, data, device)
        Checkpoint(candidate.run_key(data, device)).discard()
        decision = candidate.task.calibrate(trained.evidence)
        return nn.ModuleList([trained.body.preprocessing, trained.network, decision]).state_dict()

    before = fitted()
    assert len(candidate.splits.test) == 6
    for sample in candidate.splits.test:
        object.__setattr__(sample, "label", "red")
        sample.source.unlink()
    torch.testing.assert_close(fitted(), before, rtol=0, atol=0)


def test_a_heads_own_loss_is_what_it_learns(train, tiny):
    class Contrary(nn.Linear):
        """Learns to name the class after the right one."""

        is_vertex = True

        def loss(self, logits, targets):
            return nn.functional.cross_entropy(logits, (targets + 1) % 3)

    network = zoo.GraphBuilder(zoo.backbone(tiny)).replace_head(Contrary(24, 3)).build()
    metrics = train(network=network, epochs=20, learning_rate=0.02, keep="last").metrics
    assert metrics["confusion"] == [[0, 2, 0], [0, 0, 2], [2, 0, 0]]


def test_a_batch_of_one_is_never_left_for_batch_norm(tmp_path, tiny, paint):
    data = tmp_path / "data"
    for seed, (split, counts) in enumerate({"train": (9, 8), "valid": (1, 1), "test": (1, 1)}.items()):
        paint(data / split, dict(zip("ab", counts, strict=True)), {"a": (200, 0, 0), "b": (0, 0, 200)}, seed)
    builder = zoo.GraphBuilder(zoo.backbone(tiny)).remove_vertex_keep_connections("fc")
    network = (
        builder.add_layer("norm", nn.BatchNorm1d(24), "flatten").add_layer("fc", zoo.Dense(2), "norm").build()
    )
    for size, steps in ((8, 3), (2, 8)):
        model = zoo.train(data, tmp_path / f"m{size}", network=network, epochs=1, batch_size=size)
        assert len(model.metrics["epochs"][1]["step_losses"]) == steps


@pytest.mark.parametrize("damaged", [False, True])
def test_a_resumed_run_ends_like_an_unbroken_one(train, monkeypatch, damaged):
    settings = {"freeze": "none", "epochs": 4, "augment": EVERYTHING, "head": "mlp", "refit_epochs": 2}
    unbroken = weights(train(**settings))
    monkeypatch.setattr(checkpoints, "_WORK_PER_SAVE", 0)
    begun, train_epoch = [], Loop._train_epoch

    def interrupted_once(self, batches, number, *rest):
        begun.append(number)
        if begun == [1, 2, 3]:
            raise KeyboardInterrupt
        return train_epoch(self, batches, number, *rest)

    monkeypatch.setattr(Loop, "_train_epoch", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        train(**settings)
    (saved,) = (cache_folder() / "checkpoints").iterdir()
    if damaged:
        data = bytearray(saved.read_bytes())
        data[len(data) // 2 : len(data) // 2 + 200] = b"\x01" * 200
        saved.write_bytes(data)
    torch.testing.assert_close(weights(train(**settings)), unbroken, rtol=0, atol=0)
    assert begun[3:] == ([1, 2, 3, 4, 1, 2] if damaged else [3, 4, 1, 2])
    assert not saved.exists()


def test_a_nan_loss_stops_with_advice(train):
    with pytest.raises(zoo.ZooError, match="Lower the learning rate"):
        train(head="mlp", optimizer="sgd", learning_rate=1e30, epochs=5)


def test_running_out_of_gpu_memory_stops_with_advice(train, monkeypatch):
    def exhausted(*_arguments):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Loop, "_step", exhausted)
    with pytest.raises(zoo.ZooError, match="Lower `--size`"):
        train(epochs=1)


@pytest.mark.parametrize("settings", [{}, {"freeze": "act1", "epochs": 2, "augment": {"flip": True}}])
def test_mixed_precision_trains_and_exports_float32(train, settings):
    model = train(precision="bfloat16", **settings)
    assert (model.accuracy, model.metrics["device"]) == (1, "CPU, bfloat16")
    assert {tensor.dtype for tensor in weights(model).values()} == {torch.float32, torch.int64}


def test_the_callers_network_and_random_state_are_left_alone(train, tiny):
    network = zoo.GraphBuilder(zoo.backbone(tiny)).replace_head(zoo.Dense(3)).build()
    before, state = copy.deepcopy(network.state_dict()), torch.get_rng_state()
    train(network=network, epochs=1, keep="last")
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), state)


def test_rates_go_by_name_then_by_layer_then_by_setting(tiny):
    builder = zoo.GraphBuilder(zoo.backbone(tiny)).replace_head(zoo.Dense(3, learning_rate=0.3, l2=0.0))
    network = builder.build()

    def rates(**settings):
        optimizer = make_optimizer(network, steps_for(network, Training(**settings), 100), fused=False)
        found = {
            p: (group["lr"], group["weight_decay"])
            for group in optimizer.param_groups
            for p in group["params"]
        }
        return [found[p] for name, p in network.named_parameters() if p.dim() > 1]

    assert rates(learning_rate=0.1, l2=0.5, layer_rates={"conv1": 0}) == [(0, 0.5), (0.1, 0.5), (0.3, 0)]
    assert [rate for rate, _ in rates()] == pytest.approx([1e-4, 1e-4, 0.3])


@pytest.mark.parametrize(("epsilon", "expected"), [(None, 4.472e-3), (1e-8, 4.472e-4)])
def test_adadeltas_first_step_is_the_root_of_twenty_epsilons(epsilon, expected):
    network = zoo.GraphBuilder(nn.Sequential(nn.Linear(1, 2, bias=False)), input_shape=(1,)).build()
    settings = Training(optimizer="adadelta", learning_rate=1, epsilon=epsilon)
    optimizer = make_optimizer(network, steps_for(network, settings, 100), fused=True)
    before = network(torch.ones(1, 1)).sum()
    before.backward()
    optimizer.step()
    assert (before - network(torch.ones(1, 1)).sum()).item() / 2 == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"schedule": "constant"}, [1, 1, 1, 1]),
        ({"schedule": "cosine"}, [1, 0.9045, 0.3455, 0]),
        ({"schedule": "one_cycle"}, [0.04, 1, 0.5, 0]),
        ({"schedule": "linear"}, [0, 0.8421, 0.4211, 0]),
        ({"epoch_rates": [0.2, 0.1]}, [1, 0.5, 0.5, 0.5]),
    ],
)
def test_schedules(settings, expected):
    factors = [rate_factor(Training(**settings), epoch, at) for epoch, at in enumerate([0, 0.2, 0.6, 1], 1)]
    assert factors == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", EVERYTHING)
def test_each_augmentation_differs_from_picture_to_picture(name):
    torch.manual_seed(0)
    pictures = torch.rand(1, 3, 20, 30).expand(16, -1, -1, -1)
    changed = augment(pictures, Augmentation(**{name: EVERYTHING[name]}))
    assert changed.shape == pictures.shape
    assert 0 <= changed.min() <= changed.max() <= 1
    assert len(changed.flatten(1).unique(dim=0)) >= (2 if name == "flip" else 8)


def test_a_network_that_ends_in_softmax_is_refused(train):
    module = nn.Sequential(nn.Flatten(), nn.Linear(12, 3), nn.Softmax(1))
    with pytest.raises(zoo.UsageError, match="ends in a softmax"):
        train(network=zoo.GraphBuilder(module, input_shape=(3, 2, 2)).build())


class ViewFlatten(nn.Module):
    def forward(self, values):
        return values.view(values.size(0), -1)


def test_a_module_that_views_a_feature_map_trains(train):
    module = nn.Sequential(nn.Conv2d(3, 4, 3), ViewFlatten(), nn.Linear(16, 3))
    network = zoo.GraphBuilder(module, input_shape=(3, 4, 4)).build()
    assert train(network=network, epochs=20, learning_rate=0.02).accuracy == 1


def test_one_channel_needs_the_grey_preprocessor(train, tiny):
    builder = zoo.GraphBuilder(zoo.backbone(tiny)).n_in_replace("conv1", 1, keep_weights=True)
    network = builder.replace_head(zoo.Dense(3)).build()
    with pytest.raises(zoo.UsageError, match="--preprocess grey"):
        train(network=network)
    assert train(network=network, preprocess="grey", epochs=1).metrics["parity"] < 1e-3


def test_a_rare_class_keeps_all_its_samples_for_its_mean(tmp_path):
    rows = (f"{number % 97},{number},{'rare' if number < 20 else 'common'}\n" for number in range(2000))
    (tmp_path / "t.csv").write_text("x,y,label\n" + "".join(rows))
    recipe = resolve_recipe(None, {"data": tmp_path / "t.csv", "epochs": 1, "batch_size": 500})
    data = prepare(recipe)
    candidate = assemble(recipe, data)
    embeddings = fit(candidate, data, choose_device("cpu")).evidence.embeddings
    rare = Counter(sample.label for sample in candidate.splits.train)["rare"]
    assert embeddings.targets[embeddings.learnt].bincount().tolist() == [150, rare]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"batch_size": 1, "freeze": "none"}, "one sample at a time"),
        ({"patience": 2, "keep": "last"}, "best epoch"),
        ({"optimizer": "sgd", "epsilon": 1e-8}, "no `epsilon`"),
        ({"epoch_rates": [0.1], "learning_rate": 0.1}, "one or the other"),
    ],
)
def test_settings_that_cannot_be_obeyed_are_refused(train, settings, message):
    with pytest.raises(zoo.UsageError, match=message):
        train(**settings)


def test_a_strided_pointwise_first_layer_trains_in_the_plain_layout(train):
    """In channels-last, its backward pass crashes the process."""
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(3, 48, 1, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(48, 3))
    assert train(network=zoo.GraphBuilder(module, input_shape=(3, 128, 128)).build(), epochs=8).accuracy == 1


def test_a_networks_own_seed_reaches_training(colours, tiny, tmp_path):
    builder = zoo.GraphBuilder(zoo.backbone(tiny)).fine_tune_configuration(zoo.FineTuneConfiguration(seed=7))
    model = zoo.train(
        colours, tmp_path / "model", network=builder.replace_head(zoo.Dense(3)).freeze_features().build()
    )
    assert "\nseed = 7\n" in (model.folder / "recipe.toml").read_text().partition("[training]")[0]
