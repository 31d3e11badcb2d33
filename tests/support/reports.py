import json


def stored_report(outcome):
    """The text of a step's report."""
    return json.dumps(
        {"version": 1, "outcome": outcome, "started": "", "seconds": 0, "error": None}
    )
