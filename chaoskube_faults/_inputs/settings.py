"""Reads the settings: `chaoskube_NAME` in an experiment's configuration, or the variable `CHAOSKUBE_NAME`."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from .documents import parse_value
from .images import STOCK_PROXY_IMAGE, Image
from .values import (
    Count,
    Duration,
    ImageName,
    Name,
    Namespace,
    NodePath,
    Seconds,
    Several,
    Share,
    Text,
    validated,
)

PREFIX = "chaoskube_"

# The families own their guards, so these names are checked with the whole experiment. A wrong one overrides nothing.
type Overrides = Several[Annotated[Text, AfterValidator(lambda name: name.lower().replace("_", "-"))]]
_Structured = BeforeValidator(parse_value)


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    expect_context: Text | None = Field(
        None, description="Refuse to run the experiment unless the kubeconfig's context has this name."
    )
    expect_cluster: Text | None = Field(
        None,
        description="Refuse to run the experiment unless this is the cluster's name in the kubeconfig, its URL, "
        "or kube-system's uid.",
    )
    allow: Overrides = Field([], description="The safety checks (guards) to skip, for every action.")
    large_cluster: Count = Field(10, description="From this many nodes on, a cluster counts as large.")
    max_share: Share = Field(0.25, description="The share of a large cluster's nodes or pods that a fault may select.")
    proxy_image: ImageName = Field(
        Image.parse(STOCK_PROXY_IMAGE),
        description="The image of the pods that inject faults: a copy of the stock mitmproxy image. Unset: the "
        "stock image, by its digest.",
    )
    proxy_pull_secret: Name | None = Field(
        None, description="A pull secret for the proxy image, in the proxy namespace."
    )
    proxy_namespace: Namespace | None = Field(
        None,
        description="The namespace of the proxy pods, which inject the faults. Unset: `chaoskube-faults` if it "
        "exists, or else one made for each fault.",
    )
    proxy_tolerations: Annotated[list[dict[str, Any]] | None, _Structured] = Field(
        None,
        description="The tolerations of the proxy pods, which inject the faults. Unset: all taints on chosen "
        "nodes, none for admission proxies.",
    )
    proxy_resources: Annotated[dict[str, Any], _Structured] = Field(
        {"requests": {"cpu": "50m", "memory": "128Mi"}, "limits": {"cpu": "1", "memory": "512Mi"}},
        description="The proxies' requests and limits.",
    )
    proxy_priority_class: Name | None = Field(None, description="The proxies' PriorityClass.")
    proxy_start_timeout: Duration = Field(
        180, description="How long a pod that injects a fault may take to start, with its image pull."
    )
    containerd_config_path: NodePath = Field(
        "/etc/containerd/certs.d", description="containerd's registry `config_path`. Unset: found on each node."
    )
    containerd_socket: NodePath = Field(
        "/run/containerd/containerd.sock",
        description="The path of containerd's socket, used to remove images from a node's cache. Unset: found on "
        "each node.",
    )
    node_paths: Several[NodePath] = Field(
        [],
        description="More folders on the nodes that registry faults may read, for certificates that containerd's "
        "hosts.toml names.",
    )
    expect_drains: bool = Field(
        False,
        description="Keep the pods that inject faults running through a node drain, even if no step of the "
        "experiment drains a node.",
    )
    recovery_timeout: Seconds = Field(
        60,
        description="How long to wait for pods to recover after the faults have ended. With 0, recovery is not "
        "measured.",
    )
    undo_timeout: Duration = Field(
        90, description="How long removing the faults may take. After that, the run ends with the verdict `unclean`."
    )

    @classmethod
    def load(cls, configuration: Mapping[str, Any] | None = None) -> Self:
        given = {name: os.environ.get(f"{PREFIX}{name}".upper()) for name in cls.model_fields}
        given |= {
            key.removeprefix(PREFIX): value
            for key, value in (configuration or {}).items()
            if key.startswith(PREFIX) and value not in (None, "")
        }
        return validated(
            cls, {key: value for key, value in given.items() if value not in (None, "")}, "setting", PREFIX
        )
