"""Prints, as JSON, the first fault that a schema finds in each YAML file, or null: validate.py SCHEMA FILE..."""

import json
import sys
from pathlib import Path

import jsonschema
import yaml

schema = json.loads(Path(sys.argv[1]).read_text())
jsonschema.Draft202012Validator.check_schema(schema)
validator = jsonschema.Draft202012Validator(schema)
faults = (next(validator.iter_errors(yaml.safe_load(Path(name).read_text())), None) for name in sys.argv[2:])
print(json.dumps([fault and f"{fault.json_path}: {fault.message}" for fault in faults]))
