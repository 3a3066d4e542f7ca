"""Adds API objects and sets fields, and notices when someone else takes that back. The record's steps undo it."""

import asyncio

from chaoskube_shared.changes import Changes
from chaoskube_shared.kube import APPLY_PATCH, CLUSTER_ROLES, Api, Json
from chaoskube_shared.lines import EndReason
from chaoskube_shared.objects import MANAGER, field_at, is_terminating, nested
from chaoskube_shared.record import metadata_for
from chaoskube_shared.view import Query, View

from .program import Program


class ChangesProgram(Program[Changes]):
    rules_type = Changes
    _view: View | None = None

    async def on_arm(self, rules: Changes) -> None:
        await self.on_change(rules)

    async def on_change(self, rules: Changes) -> None:
        assert self.api
        await asyncio.to_thread(self._apply, self.api, rules)

    def disturbance(self) -> EndReason | None:
        if not (self.rules and self._view):
            return None
        lists, count = self._view.lists(), len(self.rules.additions)
        for addition, found in zip(self.rules.additions, lists[:count], strict=True):
            if not found or is_terminating(found[0]):
                return EndReason(f"someone deleted {addition.target}", "revert")
        for edit, found in zip(self.rules.edits, lists[count:], strict=True):
            if not found or field_at(found[0], edit.keys) != edit.ours:
                return EndReason(f"someone changed {'.'.join(edit.keys)} of {edit.target}", "revert")
        return None

    def _apply(self, api: Api, rules: Changes) -> None:
        record_role = api.get(CLUSTER_ROLES.at(name=self.fault_name))
        for addition in rules.additions:
            target = addition.target
            metadata = metadata_for(record_role, target.ns) | {"name": target.name}
            body: Json = {"apiVersion": target.api_version, "kind": target.kind, "metadata": metadata, **addition.body}
            api.patch(target.path, body, APPLY_PATCH, fieldManager=MANAGER, force="true")
        for edit in rules.edits:
            api.patch(edit.target.path, nested(edit.keys, edit.ours))
        if self._view:
            self._view.close()
        targets = [addition.target for addition in rules.additions] + [edit.target for edit in rules.edits]
        queries = [Query.named(target.resource, target.name, target.ns) for target in targets]
        self._view = View(api, *queries, listener=lambda *_: None).__enter__()
