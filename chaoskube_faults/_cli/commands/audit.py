"""Runs `audit`: settles its options, has the input judged and proved, and writes what was asked for.

Imports take most of a small audit's time, so what only some options need is imported where it is used.
"""

import signal
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chaoskube_faults._audit import acceptance, auditing, reports, shards
from chaoskube_faults._audit.auditing import Audited
from chaoskube_faults._audit.baseline import Baseline, read_baseline
from chaoskube_faults._audit.config import DEFAULT_FILE, Config, file_in_force, read_config
from chaoskube_faults._audit.findings import exit_code
from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._cli.arguments.reading import READING, read_options_from
from chaoskube_faults._cli.output.audit import show
from chaoskube_faults._cli.output.terminal import console, errors, make_folder, print_json, say, show_log
from chaoskube_faults._cli.sandboxing import require_linux
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.printing import one_line
from chaoskube_faults._sandbox.options import Options
from chaoskube_faults._sources import STDIN, ReadOptions

if TYPE_CHECKING:
    from chaoskube_faults._audit.change.comparing import Reached
    from chaoskube_faults._audit.values.mending import ChartFixes
    from chaoskube_faults._runs.reports.folder import ReportFolder


def audit(
    config_file: Path | None,
    namespaces: Sequence[str],
    all_namespaces: bool,
    fetch: bool | None,
    shard: str | None,
    base: str | None,
    update_baseline: bool,
    prove: bool,
    no_reuse: bool,
    as_json: bool,
    **given: Any,
) -> int:
    show_log()
    if no_reuse and not prove:
        raise Refused("--no-reuse needs --prove, since only the results of --prove are ever reused.")
    own = shards.Shard.parse(shard or "1/1")
    for_sandbox = {name: given.pop(name) for name in ("containerd", "archives", "images")}
    reads_cluster = _reads_cluster(given | {"fetch": fetch}, namespaces, all_namespaces)
    if (file := file_in_force(config_file)) and not (config_file or as_json):
        say(f"Using the options in {file}.", "dim", errors)
    given["namespace"] = next(iter(namespaces), None)
    config = read_config(file).overridden_by(given)
    sandbox = _sandbox_for(prove, for_sandbox | {"kubernetes": config.kubernetes})
    baseline = _baseline_of(config, update_baseline, is_partial=own.parts > 1 or base is not None)
    if config.fix_dir:
        _check_fix_dir(config.fix_dir, () if reads_cluster else config.paths)
    reached: list[Reached] = []
    if base is not None and (reads_cluster or STDIN in config.paths):
        raise Refused("--base compares the files of two git commits, so give paths, and not a cluster or a pipe.")
    options = ReadOptions() if reads_cluster else read_options_from(dict(vars(config), fetch=fetch), sandbox.kubernetes)
    if reads_cluster:
        from chaoskube_faults._kube.client.connect import connect

        fleet = Fleet.in_cluster(connect(), [name.strip() for name in namespaces])
        audited = auditing.audit_fleets([fleet], config, baseline, own)
    elif config.paths:
        if base is None:
            audited = auditing.audit_paths(config, options, baseline, own)
        else:
            audited, reached = _audit_change(base, file, given, config, options, baseline, own, prove=prove)
    else:
        raise Refused(
            f"Give manifests, a chart or a kustomization, or list them under `paths` in {DEFAULT_FILE}. "
            "Or, to read a cluster, give either -n NAMESPACE or -A."
        )
    _make_folders(audited, config)
    result = audited.result
    report_folder = _report_folder(config, file)

    def report() -> None:
        if report_folder:
            reports.write_reports(report_folder, result)

    charts = _chart_fixes(config, options)
    if prove:
        result["interrupted"] = True
        report()  # in case it is killed
        result["interrupted"] = _prove(audited, sandbox, report, charts, reuses=not no_reuse)
        if reached and not result["interrupted"] and "rollout" in audited.incidents:
            result["interrupted"] = True  # for the reports meanwhile
            result["interrupted"] = _prove_upgrades(audited, reached, sandbox, report, reuses=not no_reuse)
    elif charts:
        for fleet, predicted in audited.environments:
            charts.mend(fleet, predicted)
    if update_baseline and not result["interrupted"]:
        audited, lines = auditing.update_baseline(audited, config)
        for line in [*lines, f"{config.baseline} is up to date."]:
            say(one_line(line), to=errors)
    result["notes"][:0] = auditing.notes_on_baseline(audited)
    result["notes"][:0] = auditing.write_remedies(audited, config.fix_dir, config.experiment_dir)
    result["notes"][:0] = charts.write() if charts else []
    note = reports.offer_baseline(report_folder, result) if report_folder else None
    report()
    if as_json:
        print_json(result)
    else:
        show(result)
    if config.fix_dir:
        say(f"Fixes: {config.fix_dir}", to=errors if as_json else console)
        if not as_json and (hint := auditing.how_to_apply(audited, config.fix_dir)):
            say(hint)
    for label, path in [
        ("Experiments", config.experiment_dir),
        ("Report", config.report_dir and config.report_dir / "report.html"),
    ]:
        if path:
            say(f"{label}: {path}", to=errors if as_json else console)
    if note:
        say(note, "yellow", errors if as_json else console)
    return exit_code(result)


def _audit_change(
    ref: str,
    file: Path | None,
    given: dict[str, Any],
    config: Config,
    options: ReadOptions,
    baseline: Baseline,
    shard: shards.Shard,
    *,
    prove: bool,
) -> "tuple[Audited, list[Reached]]":
    from chaoskube_faults._audit.change.earlier import Input, earlier_input
    from chaoskube_faults._audit.change.judging import audit_change
    from chaoskube_faults._sources import history

    now = Input(config, options, baseline)

    def settle(earlier: Config) -> tuple[Config, ReadOptions]:
        """Lay the command line over the base's config file. Both commits are judged for the present Kubernetes."""
        config = earlier.overridden_by(given)
        options = read_options_from(dict(vars(config), fetch=now.options.fetch, charts=()), now.options.kubernetes)
        return config, replace(options, charts=config.charts)

    if not (ref := ref.strip()):
        raise Refused("--base is empty. If it comes from a shell variable, check that the variable is set.")
    with history.checked_out(ref, now.config.paths, now.options.charts) as past:
        return audit_change(ref, now, earlier_input(past, now, file, settle), shard, reads_everything=prove)


def _baseline_of(config: Config, is_updated: bool, *, is_partial: bool) -> Baseline:
    if is_updated and not config.baseline:
        raise Refused("--update-baseline needs the file: give --baseline FILE, which need not exist yet.")
    if is_updated and is_partial:
        raise Refused("--update-baseline needs an audit of everything, so leave out --shard and --base.")
    if not config.baseline or (is_updated and not config.baseline.exists()):
        return Baseline()
    return read_baseline(config.baseline)


def _sandbox_for(prove: bool, given: dict[str, Any]) -> Options:
    chosen = {key: value for key, value in given.items() if value not in (None, ())}
    if not prove and chosen.keys() - {"kubernetes"}:
        raise Refused("--containerd, --load and --images need --prove, since only that starts a sandbox cluster.")
    if prove:
        require_linux()
    return replace(Options(images="stand-in", wait=300), **chosen)


def _reads_cluster(given: dict[str, Any], namespaces: Sequence[str], everywhere: bool) -> bool:
    """Tell from the command line alone whether the input is a cluster. A config file has no say in that."""
    if not all(name.strip() for name in namespaces):
        raise Refused(
            "-n is empty. If it comes from a shell variable, check that the variable is set. For every namespace, "
            "give -A."
        )
    if everywhere and (given["paths"] or namespaces):
        raise Refused("-A reads the whole cluster. Give either -A, or -n NAMESPACE, or paths.")
    if given["paths"] and len(namespaces) > 1:
        raise Refused("With paths, -n is the namespace of the objects that name none, so give it once.")
    if given["paths"] or not (namespaces or everywhere):
        return False
    if any(given.get(name) not in (None, ()) for name in READING):
        raise Refused(
            "Without a path, -n and -A read a cluster. --values, --set, --release, --api-versions, --charts, --fetch "
            "and --exclude are for files, so give the path too."
        )
    return True


def _check_fix_dir(folder: Path, inputs: Sequence[Path]) -> None:
    from chaoskube_faults._audit import fix_folder

    fix_folder.check(folder, inputs)


def _report_folder(config: Config, file: Path | None) -> "ReportFolder | None":
    if not config.report_dir:
        return None
    from chaoskube_faults._runs.reports.folder import ReportFolder

    return ReportFolder(config.report_dir, filter(None, [config.baseline, file]))


def _make_folders(audited: Audited, config: Config) -> None:
    """Make the folders to write to, unless one is refused. That happens before the proofs, which take long."""
    for_fixes = auditing.folders_of(audited, config.fix_dir) if config.fix_dir else []
    for_experiments = auditing.folders_of(audited, config.experiment_dir) if config.experiment_dir else []
    for folder in for_fixes:
        _check_fix_dir(folder, ())
    for folder in filter(
        None, (config.fix_dir, config.experiment_dir, config.report_dir, *for_fixes, *for_experiments)
    ):
        make_folder(folder)


def _chart_fixes(config: Config, options: ReadOptions) -> "ChartFixes | None":
    if not config.fix_dir:
        return None
    from chaoskube_faults._audit.values.mending import ChartFixes

    return ChartFixes(config.fix_dir, config.paths, options)


def _prove(
    audited: Audited, sandbox: Options, report: Callable[[], None], charts: "ChartFixes | None", *, reuses: bool
) -> bool:
    """Prove one environment after the other, and return whether that was interrupted."""
    from chaoskube_faults._audit.proofs.proving import Prover  # it works on Linux only
    from chaoskube_faults._cli.output import proof_progress

    prover = Prover(sandbox, proof_progress.tell, proof_progress.show_status, reuses=reuses)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        for fleet, predicted in audited.environments:
            if fleet.environment and predicted and not prover.interrupted:
                say(f"In {fleet.environment}:", "dim", errors)
            prover.prove(fleet, [found for found in predicted if found.finding.get("change", True)], report)
            acceptance.accept(predicted, audited.baseline)  # a replay may have found another cause
            if charts and not prover.interrupted:
                prover.verify(charts.mend(fleet, predicted), predicted, audited.incidents)
    except KeyboardInterrupt:
        return True
    return prover.interrupted


def _prove_upgrades(
    audited: Audited, reached: "list[Reached]", sandbox: Options, report: Callable[[], None], *, reuses: bool
) -> bool:
    """Replay the change itself, and return whether that was interrupted."""
    from chaoskube_faults._audit.change.judging import gather
    from chaoskube_faults._audit.proofs.upgrading import UpgradeProver
    from chaoskube_faults._cli.output import proof_progress

    prover = UpgradeProver(sandbox, proof_progress.tell, proof_progress.show_status, reuses=reuses)
    try:
        audited.result["notes"] += prover.prove_upgrades(reached, report)
    except KeyboardInterrupt:
        return True
    finally:
        gather(reached, audited)
    return prover.interrupted
