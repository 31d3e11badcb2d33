"""The key `reporting`."""

from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields

_OAUTH = ("consumer_key", "consumer_secret", "token_key", "token_secret")


def reporting(config: Fields, out: Translation) -> None:
    """Make the first webhook the report's URL. It gets the status, and not cloud-init's events."""
    has_url = False
    for handler in config["reporting"].entries().values():
        if not handler.raw:
            continue
        kind = handler.entries().get("type")
        if not kind or kind.text() not in ("log", "print", "hyperv", "webhook"):
            handler.ignore("its type must be webhook, log, print or hyperv")
        elif kind.text() == "hyperv" and not out.context.origin.is_etc_cloud:
            handler.ignore("only a webhook gets reports")
        elif kind.text() != "webhook":
            handler.note("is not needed: every step logs to the journal")
        elif has_url:
            handler.ignore("only the first webhook gets reports")
        else:
            fields = handler.fields("type", "endpoint", "timeout", "retries", *_OAUTH)
            url, has_url = fields.required("endpoint"), True
            out.put(url, "report", "url", to=url.text().strip())
            if key := next((key for key in _OAUTH if fields[key].raw), None):
                fields[key].ignore("reports are sent without OAuth; use provision.report.headers")


KEYS = {reporting: "reporting"}
