"""torch.compile(module, backend="graft"). A fallback that a test does not expect fails it."""

import copy
import gc
import weakref

import pytest
import torch
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close

import graft

pytestmark = pytest.mark.filterwarnings("error::graft.FallbackWarning")


@pytest.fixture(autouse=True)
def _fresh():
    torch.compiler.reset()
    with torch.no_grad():
        yield


def compiled(function, **settings):
    return torch.compile(function, backend="graft", **settings)


def operators_run_by(function, *inputs):
    function(*inputs)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        function(*inputs)
    return {event.name for event in profile.events()}


def test_runs_on_the_engine(module, images):
    fast = compiled(module)
    assert_close(fast(images), module(images))
    assert "aten::conv2d" in operators_run_by(module, images)
    assert "aten::conv2d" not in operators_run_by(fast, images)


def test_inference_mode(module, images):
    with torch.inference_mode():
        inner = copy.deepcopy(module)
        fast = compiled(inner)
        assert_close(fast(images), inner(images))
        inner.conv.weight.mul_(2)
        assert_close(fast(images), inner(images))


def test_with_inductors_freezing_on(module, images):
    with torch._inductor.config.patch(freezing=True):
        fast = compiled(module)
        assert "aten::conv2d" not in operators_run_by(fast, images)
        module.conv.weight.mul_(2)
        assert_close(fast(images), module(images))


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(50, 32)
        self.qkv = nn.Linear(32, 96)
        self.norm = nn.LayerNorm(32)
        self.scale = 0.5

    def forward(self, ids):
        batch, length = ids.shape
        x = self.table(ids) * self.scale + torch.arange(length)[:, None] / length
        q, k, v = (y.view(batch, length, 4, 8).transpose(1, 2) for y in self.qkv(x).chunk(3, -1))
        y = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        y = self.norm(x + y.transpose(1, 2).reshape(batch, length, 32))
        return {"tokens": y, "count": batch * length}


def test_one_graph_serves_every_shape():
    module = Encoder().eval()
    counter = CompileCounterWithBackend("graft")
    fast = torch.compile(module, backend=counter, dynamic=True)
    for shape in [(2, 5), (3, 17), (7, 4)]:
        ids = torch.randint(50, shape)
        assert_close(fast(ids), module(ids))
    assert counter.frame_count == 1
    assert not {"aten::linear", "aten::layer_norm"} & operators_run_by(fast, ids)


def test_floats_of_a_module_may_change():
    module, ids = Encoder().eval(), torch.randint(50, (2, 5))
    fast = compiled(module, dynamic=True)
    for module.scale, module.norm.eps in [(0.5, 1e-5), (2.0, 1e-5), (2.0, 0.5)]:
        assert_close(fast(ids), module(ids))


def test_shapes_become_dynamic_by_themselves(module):
    fast = compiled(module)
    for shape in [(2, 3, 8, 8), (3, 3, 9, 7), (1, 3, 5, 5), (6, 3, 12, 4)]:
        x = torch.randn(shape)
        assert_close(fast(x), module(x))


def test_a_branch_on_a_size_is_guarded():
    def function(x):
        parts = x.split(2)
        return sum(part.sum() for part in parts) * (2 if x.shape[0] > 4 else 3)

    fast = compiled(function, dynamic=True)
    for rows in (3, 4, 7, 8, 3):
        x = torch.randn(rows, 5)
        assert_close(fast(x), function(x))


def test_numbers_that_change():
    def function(x, count, factor):
        return x[:count] * factor + count

    fast, x = compiled(function), torch.randn(9)
    for count, factor in [(2, 0.5), (3, 1.5), (5, -2.0)]:
        assert_close(fast(x, count, factor), function(x, count, factor))


def _assign(module):
    module.conv.weight = nn.Parameter(module.conv.weight * 3)


def _assign_data(module):
    module.conv.weight.data = module.conv.weight * 3


def _one_element(module):
    module.conv.weight.data[5, 1, 2, 0] = 9.0


def _through_numpy(module):
    module.fc.weight.detach().numpy()[3, 4] = 9.0


@pytest.mark.parametrize(
    "change",
    [
        lambda module: module.conv.weight.mul_(2),
        lambda module: module.norm.running_mean.add_(1),
        lambda module: module.load_state_dict(type(module)().state_dict()),
        _assign,
        _assign_data,
        _one_element,
        _through_numpy,
    ],
)
def test_sees_changed_weights(module, images, change):
    fast = compiled(module, dynamic=False)
    other = images[:2]  # A second graph, on the same weights.
    before = fast(images), fast(other)
    change(module)
    assert not torch.allclose(before[0], module(images))
    assert_close((fast(images), fast(other)), (module(images), module(other)))


def test_modules_of_one_class_keep_their_own_weights(module, images):
    modules = [module, type(module)().eval()]
    fast = [compiled(each) for each in modules]
    for index in (0, 1, 0, 1):
        assert_close(fast[index](images), modules[index](images))


def test_lets_go_of_a_deleted_module(module, images):
    inner = copy.deepcopy(module)
    compiled(inner)(images)
    storage = weakref.ref(inner.conv.weight.untyped_storage())
    del inner
    gc.collect()
    assert storage() is None


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)
        self.norm = nn.BatchNorm1d(4)
        self.register_buffer("written", torch.zeros(4))
        self.register_buffer("assigned", torch.zeros(4))

    def forward(self, x):
        x.mul_(2)
        self.written += x[0]
        self.assigned = self.assigned + x[1]
        return self.norm(self.fc(x)) + self.written + self.assigned


def test_writes_reach_buffers_and_inputs():
    module = Stateful()
    twin = copy.deepcopy(module)
    fast = compiled(module)
    for _ in range(6):
        x = torch.randn(3, 4)
        y = x.clone()
        assert_close(fast(x), twin(y))
        assert_close(x, y)
        assert_close(module.state_dict(), twin.state_dict())


def test_results_alias_as_in_pytorch():
    module = nn.Linear(4, 4)
    x = torch.randn(2, 4)
    view, row = compiled(lambda x: (x.t(), module.weight[0]))(x)
    assert view.data_ptr() == x.data_ptr()
    assert row.untyped_storage().data_ptr() == module.weight.untyped_storage().data_ptr()


def test_literals_constants_and_random_numbers():
    def function(x):
        y = x.masked_fill(x > 1, float("-inf")).to(torch.float64).exp()
        y = y + torch.tensor([1.0, 2.0, 3.0]) + torch.ones(3, device="cpu", dtype=torch.int32)
        values, indices = nn.functional.gelu(y, approximate="tanh").max(0)
        return values * 1j, indices, torch.rand(2), None

    x = torch.randn(5, 3)
    fast = compiled(function)
    fast(x)
    torch.manual_seed(1)
    actual = fast(x)
    torch.manual_seed(1)
    assert_close(actual, function(x))


def test_graph_breaks(module, images):
    def function(x):
        y = module(x)
        return y.relu() if y.sum().item() > 0 else y.neg()

    assert_close(compiled(function)(images), function(images))


def test_a_custom_operator():
    @torch.library.custom_op("graft_test::twice", mutates_args=())
    def twice(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    twice.register_fake(torch.empty_like)
    x = torch.randn(3)
    assert_close(compiled(lambda x: twice(x.relu()) + 1)(x), x.relu() * 2 + 1)


def test_gradients_stay_with_pytorch(module, images):
    with torch.enable_grad():
        (expected,) = torch.autograd.grad(module(images).sum(), module.conv.weight)
        fast = compiled(module)
        with pytest.warns(graft.FallbackWarning, match="needs gradients.*no_grad"):
            fast(images).sum().backward()
    assert_close(module.conv.weight.grad, expected)
    assert "aten::conv2d" not in operators_run_by(fast, images)


def test_no_grad_inside_the_function(module, images):
    def function(x):
        with torch.no_grad():
            return module(x)

    with torch.enable_grad():
        assert_close(compiled(function)(images), function(images))
        assert torch.is_grad_enabled()


def test_autocast_inside_the_function(module, images):
    def function(x, enabled):
        with torch.autocast("cpu", enabled=enabled):
            return module(x)

    assert_close(compiled(function)(images, False), module(images))
    with pytest.warns(graft.FallbackWarning, match="autocast"):
        assert_close(compiled(function)(images, True), function(images, True))


def test_a_graph_without_results():
    x = torch.zeros(3)
    assert compiled(lambda x: (x.add_(1), None)[1])(x) is None
    assert_close(x, torch.ones(3))


def test_what_it_cannot_run_stays_with_pytorch(module, images):
    def branch(x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))

    with pytest.warns(graft.FallbackWarning, match="cond"):
        assert_close(compiled(branch)(images), branch(images))
    with pytest.warns(graft.FallbackWarning, match="torch.func"):
        assert_close(compiled(lambda x: torch.vmap(torch.sin)(x))(images), images.sin())
    with pytest.warns(graft.FallbackWarning, match="on meta"):
        assert compiled(lambda x: x + 1)(images.to("meta")).is_meta
    with torch.autocast("cpu"), pytest.warns(graft.FallbackWarning, match="autocast"):
        assert_close(compiled(module)(images), module(images))
    with pytest.warns(graft.FallbackWarning, match="shared memory"):
        assert_close(compiled(module.share_memory())(images), module(images))


def test_bad_inputs_raise_pytorchs_error():
    module = Encoder().eval()
    fast = compiled(module)
    with pytest.raises(IndexError):
        fast(torch.full((2, 3), 50))
    ids = torch.full((2, 3), 49)
    assert_close(fast(ids), module(ids))
    assert "aten::linear" not in operators_run_by(fast, ids)


def test_options(module, images):
    assert "aten::conv2d" in operators_run_by(compiled(module, options={"onednn": False}), images)
    torch.compiler.reset()
    with pytest.raises(Exception, match="no option 'fast'"):
        compiled(module, options={"fast": True})(images)
