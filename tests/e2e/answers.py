"""What Drover's own commands say as JSON."""

import json


def health(c, node):
    return json.loads(c.out(f"drover health {node} --json"))


def why(c, name):
    return json.loads(c.out(f"drover why --json {name}"))
