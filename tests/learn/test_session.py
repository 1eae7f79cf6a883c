import signal

import pytest
import torch
from safetensors.torch import save_file

from harness.core.errors import InputError, RigError
from harness.learn.checkpoint import read_checkpoint
from harness.learn.session import TrainingSession


def descend(folder, interrupt_at=None, poison_at=None):
    folder.mkdir(exist_ok=True)
    session = TrainingSession(None, 3, folder, quiet=True)
    model = torch.nn.Linear(2, 1)
    optimiser = torch.optim.Adam(model.parameters(), 0.1)
    for phase in ("first", "second"):
        for iteration in session.phase(phase, 5, {"model": model, "optimiser": optimiser}):
            if (phase, iteration) == interrupt_at:
                signal.raise_signal(signal.SIGINT)
            loss = model(torch.randn(8, 2)).square().mean()
            optimiser.zero_grad()
            (loss * (torch.nan if (phase, iteration) == poison_at else 1)).backward()
            optimiser.step()
            session.log(8, loss=loss.item())
    return model, session


@pytest.mark.parametrize("interrupt_at", [("first", 2), ("first", 4), ("second", 1)])
def test_ctrl_c_saves_and_resuming_gives_the_same_result(tmp_path, interrupt_at):
    whole, whole_session = descend(tmp_path / "whole")
    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        descend(tmp_path / "cut", interrupt_at)
    assert signal.getsignal(signal.SIGINT) is handler
    resumed, session = descend(tmp_path / "cut")
    assert torch.equal(resumed.weight, whole.weight)
    assert session.steps == 80
    losses = [[row["loss"] for row in each.curves["second"]] for each in (session, whole_session)]
    assert losses[0] == losses[1]


def test_curves_reach_tensorboard(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    _, session = descend(tmp_path)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("second/loss")
    assert [event.step for event in events] == [row["steps"] for row in session.curves["second"]]


def test_weights_that_are_nan_are_never_saved(tmp_path):
    with pytest.raises(RigError, match="diverged"):
        descend(tmp_path, poison_at=("second", 0))
    assert [path.stem for path in (tmp_path / "checkpoints").iterdir()] == ["first"]


def test_a_pickle_and_a_newer_format_are_refused(tmp_path):
    torch.save({"done": 1}, tmp_path / "pickled")
    with pytest.raises(InputError, match="safetensors"):
        read_checkpoint(tmp_path / "pickled")
    save_file({}, tmp_path / "newer", {"format": "2", "state": "1"})
    with pytest.raises(InputError, match="newer"):
        read_checkpoint(tmp_path / "newer")
