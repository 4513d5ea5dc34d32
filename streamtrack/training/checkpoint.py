"""The file from which an interrupted `streamtrack train` goes on."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch

from streamtrack.detection.loading import BUNDLED_BY_NAME
from streamtrack.errors import StreamtrackError
from streamtrack.training.datasets import Annotated
from streamtrack.training.fit import Trainer
from streamtrack.training.plan import Plan


@dataclass(frozen=True)
class Progress:
    """How far a training has come."""

    fingerprint: str
    """A checksum of its data and options."""
    steps: int = 0
    done: float = 0.0
    """The share of its time that has been used."""
    began_in_version_0_2: bool = False
    """Whether it goes on from a checkpoint of version 0.2, and so not from this version's starting model."""


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A training as it was last saved."""

    progress: Progress
    trainer_state: dict[str, Any]

    @property
    def is_from_version_0_2(self) -> bool:
        """Whether version 0.2 wrote it. That had another optimiser and fingerprint, so only the network is of use."""
        return "optimiser" in self.trainer_state

    @classmethod
    def read(cls, file: Path) -> Self | None:
        """The checkpoint in this file, or None if there is no such file."""
        if not file.exists():
            return None
        try:
            content = torch.load(file, "cpu", weights_only=True)
            trainer_state = content.pop("trainer")
            return cls(Progress(**content), trainer_state)
        except Exception as error:  # torch has no one error for a damaged file
            raise StreamtrackError(f"{file} is damaged. Remove it to start again.") from error


def save_checkpoint(trainer: Trainer, progress: Progress, file: Path) -> None:
    """Replace the file with one that `Checkpoint.read` reads."""
    trainer.save(file, **vars(progress))


def progress_to_resume(saved: Checkpoint | None, fingerprint: str, file: Path) -> Progress:
    """Where the training with this fingerprint is to begin. Refuses the checkpoint of another training."""
    if saved is None:
        return Progress(fingerprint)
    if saved.is_from_version_0_2:
        return Progress(fingerprint, saved.progress.steps, began_in_version_0_2=True)
    if saved.progress.fingerprint != fingerprint:
        raise StreamtrackError(
            f"{file} is from a training on other data or options. "
            "Repeat the first command to resume it, or remove it to start again."
        )
    return saved.progress


def fingerprint_of(plan: Plan, pictures: Sequence[Annotated], start_file: Path) -> str:
    """A checksum of what the user gave.

    It leaves out guessed outlines, which can differ between computers, and bundled weights, which upgrades change.
    """
    digest = hashlib.sha256(repr((plan.fresh, plan.modality, plan.diameter_px)).encode())
    is_bundled = start_file in BUNDLED_BY_NAME.values()
    digest.update(start_file.name.encode() if is_bundled else start_file.read_bytes())
    for picture in pictures:
        digest.update(picture.image[::7].tobytes())
        digest.update(picture.outlines[::7].tobytes())
        if picture.clicks is not None:
            digest.update(picture.clicks.tobytes())
    return digest.hexdigest()
