"""Runs experiments one after another, in this process."""

from collections.abc import Sequence

from chaoskube_faults._cli.running.live import Facilitator
from chaoskube_faults._cli.running.series import SKIPPED, Series, ends_the_series
from chaoskube_faults._kube.client.connect import configure_chaosk8s
from chaoskube_faults._runs.experiment import Experiment


def run_in_turn(series: Series, chosen: Sequence[Experiment], step: bool) -> None:
    configure_chaosk8s()
    with (facilitator := Facilitator(stepping=step)).attending():
        for number, experiment in enumerate(chosen, 1):
            if ends_the_series(series.run(experiment, facilitator.new_run())):
                for skipped in chosen[number:]:
                    series.keep(skipped, skipped.unfinished(SKIPPED, residue=[]))
                break
