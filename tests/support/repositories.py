"""Writes small repositories, and reads them."""

import json
import subprocess

import yaml

from chaoskube_faults._sources import ReadOptions, read_environments

DEPLOYMENT = """apiVersion: apps/v1
kind: Deployment
metadata:
  name: %s
spec:
  replicas: %s
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: main, image: "%s"}]}
"""


def read_inputs(paths, values=(), **options):
    """Read paths that hold one environment."""
    (reading,) = read_environments(paths, ReadOptions(values=tuple(values), **options))
    return reading


def written(folder, files):
    """Write each text as it is, a mapping as YAML, and a list as several documents."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        documents = content if isinstance(content, list) else [content]
        (folder / name).write_text(content if isinstance(content, str) else yaml.safe_dump_all(documents))
    return folder


def git_repository(folder, remote=None):
    subprocess.run(["git", "init", "-q", folder], check=True)
    if remote:
        subprocess.run(["git", "-C", folder, "remote", "add", "origin", remote], check=True)
    return folder


def deployment(name="web", replicas=1, image="example.test/web:1"):
    return DEPLOYMENT % (name, replicas, image)


def chart(folder, name="web", version="1.0.0", values=None, **facts):
    """Return the files of a chart with one Deployment, whose name is that of the release and the chart."""
    template = deployment("{{ .Release.Name }}-{{ .Chart.Name }}", "{{ .Values.replicas }}", "{{ .Values.image }}")
    return {
        f"{folder}/Chart.yaml": json.dumps({"apiVersion": "v2", "name": name, "version": version, **facts}),
        f"{folder}/values.yaml": {"replicas": 1, "image": f"example.test/{name}:{version}", **(values or {})},
        f"{folder}/templates/web.yaml": template,
    }


def custom(api_version, kind, name, namespace, spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": spec}


def flux_source(kind, name, url, namespace="flux-system", **spec):
    return custom("source.toolkit.fluxcd.io/v1", kind, name, namespace, {"url": url, **spec})


def flux_kustomization(name, path, **spec):
    spec = {"path": path, "sourceRef": {"kind": "GitRepository", "name": "flux-system"}, **spec}
    return custom("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, "flux-system", spec)


def helm_release(name, chart="./chart", source="GitRepository", version=None, **spec):
    reference = {"kind": source, "name": "flux-system", "namespace": "flux-system"}
    if "chartRef" not in spec:
        spec["chart"] = {"spec": {"chart": chart, "version": version, "sourceRef": reference}}
    return custom("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, "shop", spec)


def application(name, *sources, destination=None):
    sources = [{"repoURL": "https://git.example.test/team/ops.git", **source} for source in sources]
    spec = {"sources": sources} if len(sources) > 1 else {"source": sources[0]}
    spec["destination"] = destination or {"name": "in-cluster", "namespace": "shop"}
    return custom("argoproj.io/v1alpha1", "Application", name, "argocd", spec)


def replicas_in(reading):
    """Return the replicas of each Deployment, by namespace/name."""
    deployments = [one for one in reading.manifests if one.kind == "Deployment.apps"]
    return {f"{one.namespace}/{one.name}": one.spec["replicas"] for one in deployments}


def reasons_in(reading):
    return {omission.name: omission.reason for omission in reading.omissions}


def git(*arguments, folder="."):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.test", "-c", "protocol.file.allow=always"]
    return subprocess.check_output(["git", "-C", folder, *identity, *map(str, arguments)], text=True).strip()


def committed(folder, files=()):
    """Write the files, commit all that is there, and return the commit."""
    written(folder if (folder / ".git").exists() else git_repository(folder), dict(files))
    git("add", "--all", folder=folder)
    git("commit", "--quiet", "--allow-empty", "--message=A change", folder=folder)
    return git("rev-parse", "HEAD", folder=folder)
