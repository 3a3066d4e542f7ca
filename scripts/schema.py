"""schema.py [FILE]: writes the JSON Schema of experiments from the code. A test checks that it is current.

It is strict about our activities, our control and our settings. Of all else it asks what Chaos Toolkit asks.
"""

import inspect
import json
import sys
from pathlib import Path

from schema_values import VARIABLE, schema_of

from chaoskube_faults._families import MODULES
from chaoskube_faults._faults.activities.activity import activities_of
from chaoskube_faults._inputs.settings import PREFIX, Settings
from chaoskube_faults._inputs.toolkit import PACKAGE
from chaoskube_faults._runs import CONTROL, EXIT_CODES
from chaoskube_faults._runs.steps import ControlArguments

FILE = Path(__file__).parents[1] / PACKAGE / "experiment.schema.json"
_TEXT = {"type": "string", "minLength": 1}
_OUR_MODULE = {"type": "string", "pattern": rf"^{PACKAGE}(\.|$)"}
_STRATEGIES = ["default", "before-method-only", "after-method-only", "during-method-only", "continuously", "skip"]


def ref(name):
    return {"$ref": f"#/definitions/{name}"}


def array(item, **more):
    return {"type": "array", "items": item, **more}


def mapping(properties, required=(), **more):
    return {"type": "object", "properties": properties, **({"required": list(required)} if required else {}), **more}


def when(key, condition, then):
    return {"if": mapping({key: condition}, [key]), "then": then}


def described(function):
    return "\n\n".join(" ".join(paragraph.split()) for paragraph in inspect.getdoc(function).split("\n\n"))


def value_of(field):
    schema = schema_of(field)
    if field.description:
        schema["description"] = field.description
    if type(field.default) in (str, int, float, bool):
        schema["default"] = field.default
    return schema


def arguments_of(model, **more):
    required = [name for name, field in model.model_fields.items() if field.is_required()]
    values = {name: value_of(field) for name, field in model.model_fields.items()}
    return mapping(values, required, additionalProperties=False, **more)


def call_of(activity):
    arguments = arguments_of(activity.model, description=described(activity.function))
    if "allow" in arguments["properties"]:
        arguments["properties"]["allow"] = ref("allow")
    return mapping({"arguments": arguments}, ["arguments"] if "required" in arguments else [])


def module_of(module):
    activities = activities_of(module)
    func = {"enum": list(activities), "enumDescriptions": [described(found.function) for found in activities.values()]}
    calls = [when("func", {"const": name}, ref(f"{module}.{name}")) for name in activities]
    return mapping({"func": func}, allOf=calls)


def provider():
    modules = [f"{PACKAGE}.{module}" for module in MODULES]
    ours = [when("module", {"const": f"{PACKAGE}.{module}"}, module_of(module)) for module in MODULES]
    properties = {
        "type": {"enum": ["python", "process", "http"]},
        "module": _TEXT | {"examples": modules},
        "func": _TEXT,
        "arguments": {},
        "secrets": {"description": "The groups of the experiment's secrets that it gets."},
    }
    needs = {"python": ["module", "func"], "process": ["path"], "http": ["url"]}
    rules = [when("type", {"const": kind}, {"required": keys}) for kind, keys in needs.items()]
    rules.append(when("module", _OUR_MODULE, mapping({"module": {"enum": modules}})))
    return mapping(properties, ["type"], allOf=[*rules, *ours])


def activity():
    pause = {"type": ["number", "string", "null"], "minimum": 0, "pattern": VARIABLE}
    pause |= dict.fromkeys(("description", "patternErrorMessage"), "Seconds as a number, or a variable.")
    properties = {
        "type": {"enum": ["action", "probe"]},
        "name": _TEXT,
        "provider": ref("provider"),
        "tolerance": {"description": "What a probe must give. For one of chaoskube-faults, `true`.", "default": True},
        "background": {"type": "boolean", "description": "The next step does not wait for it."},
        "act": _TEXT | {"description": "In a game day, the name of the act that begins with this step."},
        "pauses": mapping({"before": pause, "after": pause}),
        "controls": array(ref("control")),
        "ref": _TEXT | {"description": "The name of another activity, to repeat here."},
    }
    return mapping(properties) | {"if": {"required": ["ref"]}, "else": {"required": ["type", "name", "provider"]}}


def control():
    arguments = arguments_of(ControlArguments)
    arguments["properties"]["abort_unless"]["items"] = ref("activity")
    ours = when("module", {"const": CONTROL}, mapping({"arguments": arguments}))
    properties = {"type": {"examples": ["python"]}, "module": _TEXT | {"examples": [CONTROL]}}
    misspelt = when("module", _OUR_MODULE, mapping({"module": {"const": CONTROL}}))
    return mapping({"name": _TEXT, "provider": mapping(properties, allOf=[ours, misspelt])}, ["name"])


def configuration():
    """Any value may be a mapping that says where it comes from, such as the environment."""
    settings = {PREFIX + name: value_of(field) for name, field in Settings.model_fields.items()}
    for schema in settings.values():
        schema["type"] = list(dict.fromkeys([*schema["type"], "object"]))
    names = {"if": {"pattern": f"^{PREFIX}"}, "then": {"enum": list(settings)}}
    return mapping(settings, propertyNames=names, description="The values of `${variables}`, and settings.")


def experiment():
    activities = {f"{module}.{name}": found for module in MODULES for name, found in activities_of(module).items()}
    allow = next(found.model.model_fields["allow"] for found in activities.values() if found.kind == "fault")
    expected = {"enum": list(EXIT_CODES), "description": "The verdict that `run --as-expected` takes for a pass."}
    extension = when("name", {"const": "chaoskube-faults"}, mapping({"expected": expected}))
    probes = array({"allOf": [ref("activity"), {"required": ["tolerance"]}]})
    runtime = {
        "hypothesis": mapping({"strategy": {"enum": _STRATEGIES}}),
        "rollbacks": mapping({"strategy": {"enum": ["default", "always", "never", "deviated"]}}),
    }
    properties = {
        "$schema": {"type": "string"},
        "title": _TEXT,
        "description": _TEXT,
        "tags": array(_TEXT),
        "configuration": configuration(),
        "secrets": {"type": "object"},
        "extensions": array(mapping({"name": _TEXT}, ["name"]) | extension),
        "runtime": mapping(runtime),
        "controls": array(ref("control")),
        "steady-state-hypothesis": mapping({"title": _TEXT, "probes": probes}, ["title"]),
        "method": array(ref("activity")),
        "rollbacks": array(ref("activity")),
    }
    definitions = {
        "activity": activity(),
        "provider": provider(),
        "control": control(),
    }
    definitions["allow"] = value_of(allow)
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": "Generated by scripts/schema.py.",
        "title": "A Chaos Toolkit experiment with the activities of chaoskube-faults",
        **mapping(properties, ["title", "description", "method"]),
        "definitions": definitions | {name: call_of(found) for name, found in activities.items()},
    }


if __name__ == "__main__":
    Path(sys.argv[1] if sys.argv[1:] else FILE).write_text(json.dumps(experiment(), indent=2) + "\n")
