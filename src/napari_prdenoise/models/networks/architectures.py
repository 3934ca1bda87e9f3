"""Builds any network from its sizes."""

from typing import Any

from napari_prdenoise.models.networks.base import Network
from napari_prdenoise.models.networks.feature_space import FeatureSpaceNetwork, FeatureSpaceSizes
from napari_prdenoise.models.networks.fusion import BlockSizes, FusionNetwork, FusionSizes
from napari_prdenoise.models.networks.non_blind.network import NonBlindNetwork, NonBlindSizes
from napari_prdenoise.models.networks.stack import StackNetwork, StackSizes

NETWORKS: dict[type, Any] = {
    NonBlindSizes: NonBlindNetwork,
    FusionSizes: FusionNetwork,
    StackSizes: StackNetwork,
    FeatureSpaceSizes: FeatureSpaceNetwork,
}


def build(sizes: Any) -> Network:
    """A network with fresh weights, of the kind that its sizes belong to."""
    return NETWORKS[type(sizes)](sizes).eval()


def read_sizes(architecture: str, fields: dict[str, Any]) -> Any:
    """The sizes that `dataclasses.asdict` gave these fields for."""
    kinds = {network.architecture: kind for kind, network in NETWORKS.items()}
    if "blocks" in fields:
        fields = {**fields, "blocks": tuple(BlockSizes(**block) for block in fields["blocks"])}
    return kinds[architecture](**fields)
