"""The pages that list keys, parameters and metrics list those that there are."""

import json
import re
from pathlib import Path

import jsonschema
from samtranslator.yaml_helper import yaml_parse

from requorum import schemas
from requorum.cluster_file import parse
from requorum.model.operations import ACTIONS

ROOT = Path(__file__).parents[2]
TEMPLATE = yaml_parse((ROOT / "template.yaml").read_text())


def page(name):
    return (ROOT / "docs" / name).read_text()


def listed(name):
    cells = re.findall(r"^\| (`.*?) \|", page(name), re.M)
    return {term for cell in cells for term in re.findall(r"`(.*?)`", cell)}


def block(name, language):
    return re.search(rf"```{language}\n(.*?)```", page(name), re.S)[1]


def keys_of(model, prefix=""):
    for name, field in model["properties"].items():
        if inner := re.search(r"#/\$defs/(\w+)", json.dumps(field)):
            below = {"etcd": "", "groups": "groups[]."}.get(name, f"{prefix}{name}.")
            yield from keys_of(schemas.cluster_file()["$defs"][inner[1]], below)
        else:
            yield prefix + name


def test_every_key_of_the_cluster_file_is_described():
    assert listed("configuration.md") == {"groups", *keys_of(schemas.cluster_file())}
    assert parse(block("configuration.md", "yaml").encode()).name == "prod"


def test_every_parameter_output_and_alarm_is_described():
    assert listed("deploy.md") >= {*TEMPLATE["Parameters"], *TEMPLATE["Outputs"]}
    alarms = {name for name in TEMPLATE["Resources"] if name.endswith("Alarm")}
    assert {name for name in listed("monitoring.md") if name.endswith("Alarm")} == alarms


def test_every_action_is_described_and_the_sample_event_fits_its_schema():
    assert listed("events.md") >= ACTIONS.keys()
    jsonschema.validate(json.loads(block("events.md", "json")), schemas.event_detail("RepairHeld"))
