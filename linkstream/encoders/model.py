"""A model and its folder: `model.json` and `weights.safetensors`."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import safetensors.torch
from torch import Tensor, nn

from linkstream.encoders.local import LocalNetwork
from linkstream.encoders.scorer import ScoreNetwork
from linkstream.encoders.spec import Spec
from linkstream.schemas.errors import LinkstreamError

if TYPE_CHECKING:
    from linkstream.encoders.graph import GraphNetwork

MODEL_FORMAT = 1
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
SCORER = "scorer."  # what the names of the score network's weights start with


@dataclass(frozen=True)
class Model:
    spec: Spec
    weights: dict[str, Tensor]
    report: dict[str, Any]  # what training saw; it shapes no feature

    @classmethod
    def of(cls, spec: Spec, local: LocalNetwork, graph: GraphNetwork, report: dict[str, Any]) -> Model:
        weights = nn.ModuleDict({"local": local, "graph": graph}).state_dict()
        return cls(spec, {name: tensor.detach().cpu().clone() for name, tensor in weights.items()}, report)

    @cached_property
    def fingerprint(self) -> str:
        described = json.dumps(self.spec.as_dict()).encode()
        return hashlib.sha256(described + safetensors.torch.save(self.weights)).hexdigest()[:12]

    def local(self, device: str = "cpu") -> LocalNetwork:
        network = LocalNetwork(self.spec)
        self._fill(network, "local.", device)
        return network

    def graph(self, device: str = "cpu") -> GraphNetwork:
        from linkstream.encoders.graph import GraphNetwork  # seconds to import, and stream workers never need it

        network = GraphNetwork(self.spec, LocalNetwork(self.spec))
        self._fill(network, "graph.", device)
        return network

    def scorer(self, device: str = "cpu") -> ScoreNetwork | None:
        if not self.spec.scored:
            return None
        network = ScoreNetwork(len(self.weights[SCORER + "mean"]), len(self.spec.relations))
        self._fill(network, SCORER, device)
        return network

    def _fill(self, network: nn.Module, prefix: str, device: str) -> None:
        network.load_state_dict({k.removeprefix(prefix): v for k, v in self.weights.items() if k.startswith(prefix)})
        network.requires_grad_(False).eval().to(device)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / WEIGHTS).write_bytes(safetensors.torch.save(self.weights))
        header = {"format": MODEL_FORMAT, "fingerprint": self.fingerprint}
        (folder / DESCRIPTION).write_text(json.dumps(header | self.spec.as_dict() | {"report": self.report}, indent=2))

    @classmethod
    def load(cls, folder: Path) -> Model:
        try:
            stored = json.loads((folder / DESCRIPTION).read_bytes())
            if stored["format"] != MODEL_FORMAT:
                raise LinkstreamError(
                    f"{folder} has model format {stored['format']}, and this release reads {MODEL_FORMAT}. "
                    "Use the release that wrote it, or train again"
                )
            weights = safetensors.torch.load((folder / WEIGHTS).read_bytes())
            model, expected = cls(msgspec.convert(stored, Spec), weights, stored["report"]), stored["fingerprint"]
        except (OSError, ValueError, LookupError, TypeError, safetensors.SafetensorError) as error:
            raise LinkstreamError(f"expected a folder written by `linkstream train` at {folder}: {error}") from None
        if model.fingerprint != expected:
            raise LinkstreamError(f"{folder} was changed after training, as its fingerprint differs. Restore a copy")
        return model
