import copy

import numpy as np
import pytest

from dynamics import Training, compare, local_threshold, sharpness, simulate, stability
from integrators import RK4, Euler, Momentum

torch = pytest.importorskip("torch")
nn = torch.nn

from dynamics.pytorch import check_learning_rate, from_torch, read_optimizer  # noqa: E402


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)


def dense_hessian(model, criterion, inputs, targets):
    model = copy.deepcopy(model).double()
    trained = [p for p in model.parameters() if p.requires_grad]
    with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
        value = criterion(model(inputs.double()), targets.double() if targets.is_floating_point() else targets)
    slope = torch.cat([g.reshape(-1) for g in torch.autograd.grad(value, trained, create_graph=True)])
    rows = [torch.autograd.grad(x, trained, retain_graph=True, materialize_grads=True) for x in slope]
    return np.array([torch.cat([part.reshape(-1) for part in row]).numpy() for row in rows])


def convolutional():
    layers = [nn.Conv2d(1, 3, 3), nn.BatchNorm2d(3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(12, 3)]
    return nn.Sequential(*layers), torch.randn(20, 1, 6, 6)


def transformer():
    block = nn.TransformerEncoderLayer(4, 2, 8, dropout=0, batch_first=True)
    return nn.Sequential(block, nn.Flatten(), nn.Linear(20, 3)), torch.randn(20, 5, 4)


def partly_frozen():
    model = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3))
    model[0].bias.requires_grad_(False)
    return model, torch.randn(20, 4)


@pytest.mark.parametrize("make", [convolutional, transformer, partly_frozen])
def test_sharpness_is_that_of_dense_autograd(make):
    (model, inputs), targets, criterion = make(), torch.randint(3, (20,)), nn.CrossEntropyLoss()
    expected = np.linalg.eigvalsh(dense_hessian(model, criterion, inputs, targets))[-1]
    assert sharpness(from_torch(model, criterion, (inputs, targets))).value == pytest.approx(expected, rel=1e-8)


def test_unequal_batches_count_by_their_rows():
    (model, inputs), targets = partly_frozen(), torch.randn(20, 3)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(inputs, targets), 19, shuffle=True)
    whole, batched = (sharpness(from_torch(model, nn.MSELoss(), data)).value for data in ((inputs, targets), loader))
    assert batched == pytest.approx(whole, rel=1e-9)


def test_the_model_and_the_random_numbers_come_back_untouched():
    model, inputs = convolutional()
    model.append(nn.Dropout(0.5))
    data, optimizer = (inputs, torch.randint(3, (20,))), torch.optim.Adam(model.parameters())
    nn.CrossEntropyLoss()(model(inputs), data[1]).backward()
    optimizer.step()

    def snapshot():
        tensors = [*model.state_dict().values(), *(p.grad for p in model.parameters()), torch.get_rng_state()]
        return [(x.dtype, x.tolist()) for x in tensors], [module.training for module in model.modules()]

    before = snapshot()
    answer = check_learning_rate(model, nn.CrossEntropyLoss(), data, optimizer)
    simulate(Training(from_torch(model, nn.CrossEntropyLoss(), data), Euler()), None, 0.1, steps=3)
    assert snapshot() == before
    assert {"Dropout is switched off.", "Batch norm uses each batch's own statistics."} <= set(answer.notes)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("SGD", {}),
        ("SGD", {"momentum": 0.8, "weight_decay": 0.1}),
        ("SGD", {"momentum": 0.8, "nesterov": True}),
        ("Adam", {"betas": (0.8, 0.9)}),
        ("AdamW", {}),
        ("RMSprop", {"centered": True}),
        ("Adagrad", {}),
    ],
)
def test_an_optimizer_is_read_as_the_same_rule(kind, settings):
    (model, inputs), targets = partly_frozen(), torch.randn(20, 3).double()
    model, inputs = model.double(), inputs.double()
    optimizer = getattr(torch.optim, kind)(model.parameters(), lr=0.05, **settings)
    method, dt = read_optimizer(optimizer)
    run = simulate(Training(from_torch(model, nn.MSELoss(), (inputs, targets)), method), None, dt, steps=10)
    for _ in range(10):
        optimizer.zero_grad()
        nn.MSELoss()(model(inputs), targets).backward()
        optimizer.step()
    trained = torch.cat([p.detach().reshape(-1) for p in model.parameters() if p.requires_grad])
    assert run.weights == pytest.approx(trained.numpy(), abs=1e-10)
    answer = check_learning_rate(model, nn.MSELoss(), (inputs, targets), optimizer, tol=1e-8)
    loss = from_torch(model, nn.MSELoss(), (inputs, targets))
    assert answer.max_dt == pytest.approx(local_threshold(Training(loss, method), run).max_dt)


@pytest.mark.parametrize("part", [0.98, 1.02])
@pytest.mark.parametrize("settings", [{}, {"momentum": 0.9}, {"momentum": 0.5, "weight_decay": 0.5}])
def test_the_limit_is_where_pytorch_itself_blows_up(settings, part):
    model, data, criterion = nn.Linear(3, 1), (torch.randn(30, 3), torch.randn(30, 1)), nn.MSELoss()
    limit = check_learning_rate(model, criterion, data, torch.optim.SGD(model.parameters(), 0.1, **settings)).max_dt
    optimizer = torch.optim.SGD(model.parameters(), part * limit, **settings)
    stable = check_learning_rate(model, criterion, data, optimizer).stable
    for _ in range(300):
        optimizer.zero_grad()
        (value := criterion(model(data[0]), data[1])).backward()
        optimizer.step()
    assert stable == (value.item() < 10) == (part < 1)


def test_stability_and_compare_take_a_model():
    model, inputs = partly_frozen()
    loss = from_torch(model, nn.MSELoss(), (inputs, torch.randn(20, 3)))
    assert float(stability(Training(loss, Momentum(0.5)), None).max_dt) == pytest.approx(3 / sharpness(loss).value)
    euler, rk4 = compare(loss, [Euler(), RK4()], None, 0.1, time=1)
    assert rk4.error < 1e-3 * euler.error


def test_what_cannot_be_handled_is_refused_by_name():
    (model, inputs), targets = partly_frozen(), torch.randn(20, 3)
    groups = [{"params": model[0].parameters()}, {"params": model[2].parameters(), "lr": 1.0}]
    for ask, cause in [
        (lambda: read_optimizer(torch.optim.LBFGS(model.parameters())), "LBFGS"),
        (lambda: read_optimizer(torch.optim.SGD(groups, 0.1)), "differ in lr"),
        (lambda: from_torch(model, nn.MSELoss(reduction="none"), (inputs, targets)), "reduction"),
        (lambda: from_torch(model, nn.MSELoss(), (inputs[:, :2], targets)), "shapes"),
        (lambda: from_torch(model.requires_grad_(False), nn.MSELoss(), (inputs, targets)), "trainable"),
    ]:
        with pytest.raises(ValueError, match=cause):
            ask()


def test_a_penalty_in_the_criterion_is_refused_and_not_dropped():
    model, data = nn.Linear(3, 1), (torch.randn(30, 3), torch.randn(30, 1))

    def criterion(outputs, targets):
        return ((outputs - targets) ** 2).mean() + 10 * sum((p**2).sum() for p in model.parameters())

    with pytest.raises(ValueError, match="weight_decay"):
        check_learning_rate(model, criterion, data, torch.optim.SGD(model.parameters(), 0.2))


def test_it_works_on_a_tensor_dataset_in_inference_mode():
    model, data = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)), (torch.randn(30, 3), torch.randn(30, 1))
    expected = np.linalg.eigvalsh(dense_hessian(model, nn.MSELoss(), *data))[-1]
    optimizer = torch.optim.SGD(model.parameters(), 0.2)
    with torch.inference_mode():
        found = check_learning_rate(model, nn.MSELoss(), torch.utils.data.TensorDataset(*data), optimizer)
    assert found.sharpness == pytest.approx(expected, rel=1e-4)
