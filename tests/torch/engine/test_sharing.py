"""Members that share a frozen backbone hold it once, and train as if each had its own."""

import copy
from functools import partial

import pytest
import safetensors.torch
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pacdiag.torch import Ensemble, load_run, methods, predict
from pacdiag.torch.engine import checkpoints, randomness
from pacdiag.torch.engine.modules import copied
from tests.helpers import refused
from tests.torch.sequences import METHODS
from tests.torch.toys import SGD, assert_same_weights, interrupted, problem, train

pytestmark = pytest.mark.filterwarnings("ignore:HMC has not converged")

DATA = INPUTS, LABELS = problem(40)
#: The backbone's first weight has this many entries, and no other tensor a multiple of it.
SIZE = 6 * 53


def new_backbone():
    """Return a frozen module that has been left in training mode."""
    with randomness.seeded(0):
        layers = nn.Linear(6, 53), nn.BatchNorm1d(53), nn.Dropout(), nn.Linear(53, 5)
    return nn.Sequential(*layers).requires_grad_(False)


def headed(backbone, dropout=0.0):
    return nn.Sequential(backbone, nn.Dropout(dropout), nn.Linear(5, 3))


def adapted(backbone):
    return nn.Sequential(nn.Linear(6, 6), backbone[0], nn.Tanh(), backbone[3], nn.Linear(5, 3))


def copies_among(tensors):
    """Count the distinct storages of the backbone's first weight."""
    return len({t.untyped_storage().data_ptr() for t in tensors if t.numel() == SIZE})


class Allocations(TorchDispatchMode):
    """Keeps every result that is the backbone's first weight, a copy, or a stack of it."""

    def __init__(self):
        super().__init__()
        self.tensors = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        for leaf in tree_leaves(result):
            is_weight = isinstance(leaf, torch.Tensor) and leaf.shape[-2:] == (53, 6)
            if is_weight and leaf.is_floating_point():
                self.tensors.append(leaf)
        return result

    def storages(self):
        return {tensor.untyped_storage().data_ptr() for tensor in self.tensors}


@pytest.mark.parametrize("name", METHODS)
def test_every_method_holds_stores_and_loads_one_backbone_and_leaves_it_alone(name, tmp_path):
    backbone, dropout = new_backbone().eval(), 0.3 if name == "dropout" else 0.0
    options = {"method": METHODS[name], "out": tmp_path, "epochs": 4}
    run = train(partial(headed, backbone, dropout), DATA, **options)
    assert_same_weights(backbone, new_backbone())
    assert copies_among([*run.members.parameters(), backbone[0].weight]) == 1
    assert copies_among(safetensors.torch.load(checkpoints.contents(tmp_path)).values()) == 1

    blank = new_backbone().eval()
    nn.init.zeros_(blank[0].weight)
    loaded = load_run(tmp_path, partial(headed, blank, dropout))
    assert copies_among(loaded.members.parameters()) == 1
    assert torch.equal(loaded.members(INPUTS), run.members(INPUTS))
    unchanged = [torch.equal(member[0](INPUTS), backbone(INPUTS)) for member in loaded.members]
    assert unchanged == [name != "dropout"] * len(unchanged)


@pytest.mark.parametrize("wrap", [headed, adapted])
@pytest.mark.parametrize("method", ["ensemble", "second-order"])
@pytest.mark.parametrize("vectorize", [False, True])
def test_sharing_changes_no_result_and_no_step_or_trial_copies_it(wrap, method, vectorize):
    run = partial(train, train=DATA, method=method, optimizer=SGD, epochs=1)
    backbone = new_backbone()
    expected = run(lambda: wrap(copy.deepcopy(backbone).eval()))
    with Allocations() as allocations:
        found = run(Ensemble(partial(wrap, backbone), 3, vectorize=vectorize))
        predict(found, DATA)
    assert allocations.storages() <= {backbone[0].weight.data_ptr()}
    assert_same_weights(found, expected, 1e-5)


@pytest.mark.parametrize(
    "method", ["swag", "trajectory", "vi", methods.DCA(granularity="channel", copies=2)], ids=str
)
def test_drawing_members_never_copies_it(method):
    backbone = new_backbone()
    with Allocations() as allocations:
        train(partial(headed, backbone), DATA, method=method)
    assert allocations.storages() <= {backbone[0].weight.data_ptr()}


def test_a_stopped_run_resumes_to_the_same_bits(tmp_path, monkeypatch):
    def run(**options):
        return train(partial(headed, new_backbone()), DATA, method="trajectory", **options)

    interrupted(monkeypatch, 4, partial(run, out=tmp_path))
    assert copies_among(safetensors.torch.load(checkpoints.contents(tmp_path)).values()) == 1
    assert_same_weights(run(out=tmp_path), run())


def test_shared_parts_stay_in_evaluation_mode_and_the_rest_does_not():
    backbone, dropout = new_backbone(), nn.Dropout()
    ensemble = Ensemble(lambda: nn.Sequential(backbone, dropout, nn.Linear(5, 3)), 3)
    train(ensemble.eval(), DATA, epochs=1)
    assert backbone[1].num_batches_tracked == 0
    assert [part.training for part in ensemble.train()[1]] == [False, True, True]


def test_statistics_that_separate_layers_share_stay_as_they_are():
    backbone = new_backbone()
    tensors = {id(tensor): tensor for tensor in backbone.state_dict(keep_vars=True).values()}
    train(lambda: headed(copy.deepcopy(backbone, dict(tensors))), DATA, epochs=1)
    assert_same_weights(backbone, new_backbone())


def test_a_copy_with_other_frozen_weights_leaves_the_original_alone():
    backbone = new_backbone()
    clone = copied(backbone, {"0.weight": torch.zeros(53, 6), "0.bias": backbone[0].bias.clone()})
    assert not clone[0].weight.any()
    assert clone[0].bias is backbone[0].bias
    assert_same_weights(backbone, new_backbone())


def test_the_factory_is_called_once_for_each_network():
    networks = [headed(new_backbone()) for _ in range(2)]
    train(networks.pop, DATA, method="swa", epochs=1)
    assert len(networks) == 1


def test_a_backbone_must_be_frozen():
    with refused("shared_parameters", saying="requires_grad_(False)"):
        Ensemble(partial(headed, nn.Linear(6, 5)), 2)
