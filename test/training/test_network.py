import pytest
import torch
from monai.networks.nets import DynUNet

from cspca.model.network import Network, channels_last
from cspca_training.network.dynunet import build_network
from cspca_training.network.export import fits, restore_weights, stored_weights, trace_layers
from cspca_training.network.layers import FastInstanceNorm
from cspca_training.recipe import load_recipe
from toy_dataset import tiny_recipe


@pytest.mark.parametrize(("name", "count"), [("paper-2d-cb", 1_926_563), ("paper-3d-cb", 5_372_451)])
def test_the_papers_networks_are_stored_once(name, count):
    network = build_network(load_recipe(name))
    assert isinstance(network, DynUNet)
    assert sum(parameter.numel() for parameter in network.parameters()) == count
    assert sum(tensor.numel() for tensor in stored_weights(network).values()) == count


@pytest.mark.parametrize("name", ["default", "challenge", "paper-2d-cb", "paper-3d-cb"])
def test_the_stored_graph_computes_what_monai_does(name):
    torch.manual_seed(0)
    recipe = tiny_recipe(name)
    ours, dimensions = build_network(recipe), recipe.view.dimensions
    weights = {key: tensor + 0.2 * torch.rand_like(tensor) for key, tensor in stored_weights(ours).items()}
    norm, outputs = (("instance", {"affine": True}), 3) if "paper" in name else ("batch", 4)
    kernels, strides = ([(1, 3, 3), 3, 3], [1, (1, 2, 2), 2]) if name == "challenge" else ([3] * 3, [1, 2, 2])
    options = {"filters": [4] * 3, "norm_name": norm, "res_block": name == "challenge"}
    plain = DynUNet(dimensions, recipe.view.scans, outputs, kernels, strides, strides[1:], **options)
    stored = Network(trace_layers(ours), weights, device=torch.device("cpu"), precision=torch.float32)
    batch = torch.rand(2, recipe.view.scans, *[16] * dimensions)
    for network in (ours, plain):
        restore_weights(network.eval(), weights)
    with torch.no_grad():
        torch.testing.assert_close(stored(batch), plain(batch), rtol=1e-4, atol=1e-4)
        torch.testing.assert_close(ours(batch), plain(batch), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("compiling", [False, True])
def test_fast_instance_norm_has_the_same_values_and_gradient(monkeypatch, compiling):
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: compiling)
    batch, upstream = channels_last(torch.randn(3, 4, 5, 6)).requires_grad_(), torch.randn(3, 4, 5, 6)
    found, expected = FastInstanceNorm(4, 1e-5)(batch), torch.nn.InstanceNorm2d(4)(batch)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(output, batch, upstream) for output in (found, expected)))


@pytest.mark.parametrize("stored_zones", [False, True])
def test_weights_pass_between_networks_with_and_without_the_zone_output(stored_zones):
    stored = build_network(tiny_recipe(network__zones=stored_zones)).eval()
    network = build_network(tiny_recipe(network__zones=not stored_zones)).eval()
    assert fits(network, stored_weights(stored))
    restore_weights(network, stored_weights(stored))
    batch = torch.rand(2, 3, 16, 16)
    torch.testing.assert_close(network(batch)[:, :3], stored(batch)[:, :3], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    "change", [{"network__filters": [4, 4, 8]}, {"view__neighbours": 1}, {"network__residual": True}]
)
def test_another_networks_weights_do_not_fit(change):
    assert not fits(build_network(tiny_recipe()), stored_weights(build_network(tiny_recipe(**change))))


def test_the_challenge_network_works_in_plane_until_its_voxels_are_nearly_cubes():
    with torch.device("meta"):
        network = build_network(load_recipe("challenge"))
    assert network.kernel_size == [(1, 3, 3)] * 2 + [(3, 3, 3)] * 4
    assert network.strides == [(1, 1, 1)] + [(1, 2, 2)] * 2 + [(2, 2, 2)] * 3
