import pytest
import torch
from monai.networks.nets import DynUNet

from cspca.model.network import Network, channels_last
from cspca_training.network.dynunet import build_network
from cspca_training.network.export import restore_weights, stored_weights, trace_layers
from cspca_training.network.layers import FastDropout, FastInstanceNorm
from cspca_training.recipe import load_recipe
from toy_dataset import tiny_recipe


@pytest.mark.parametrize(("name", "count"), [("paper-2d-cb", 1_926_563), ("paper-3d-cb", 5_372_451)])
def test_the_papers_networks_are_stored_once(name, count):
    network = build_network(load_recipe(name))
    assert isinstance(network, DynUNet)
    assert sum(parameter.numel() for parameter in network.parameters()) == count
    assert sum(tensor.numel() for tensor in stored_weights(network).values()) == count


@pytest.mark.parametrize("name", ["default", "paper-2d-cb", "paper-3d-cb"])
def test_the_stored_graph_computes_what_monai_does(name):
    torch.manual_seed(0)
    recipe = tiny_recipe(name)
    ours, dimensions = build_network(recipe), recipe.view.dimensions
    weights = {key: tensor + 0.2 * torch.rand_like(tensor) for key, tensor in stored_weights(ours).items()}
    norm = "batch" if name == "default" else ("instance", {"affine": True})
    plain = DynUNet(dimensions, recipe.view.scans, 3, [3] * 3, [1, 2, 2], [2, 2], filters=[4] * 3, norm_name=norm)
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


def test_fast_dropout_drops_a_tenth_and_keeps_the_mean():
    torch.manual_seed(0)
    ones = channels_last(torch.ones(5, 7, 101, 99))
    dropped = FastDropout(0.1)(ones)
    assert (dropped == 0).float().mean() == pytest.approx(0.1, abs=0.003)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / 0.9])
    assert torch.equal(FastDropout(0.1).eval()(ones), ones)
