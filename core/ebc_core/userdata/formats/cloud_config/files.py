"""`write_files`."""

import base64
import posixpath
import re

from ebc_core.runtime.encoding import from_base64
from ebc_core.settings.tree import Table, clean_path
from ebc_core.userdata import deferral
from ebc_core.userdata.envelopes.gzip import gunzip
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields, Value

_FIELDS = ("path", "content", "source", "encoding", "owner", "permissions", "append", "defer")
_OWNERS = ("user", "group")
_BASE64 = r"((gz|gzip)\+)?(b64|base64)"
_GZIP = r"(gz|gzip)(\+(b64|base64))?"


def write_files(config: Fields, out: Translation) -> None:
    entries = [
        item.fields(*_FIELDS, top_level=config.known) for item in config["write_files"].items()
    ]
    for fields in sorted(entries, key=lambda fields: fields["defer"].flag()):
        with out.context.going_on_after_error():
            _add(fields, out)
    for file in out.provision.get("files", {}).values():
        # A package may bring the owner. Until then the file would fail the accounts with it.
        if any(isinstance(name := file.get(key), str) and name != "root" for key in _OWNERS):
            file.setdefault("defer", deferral.FOR_OWNER)


def _add(fields: Fields, out: Translation) -> None:
    path = _path(fields.required("path"))
    file = out.table(fields["path"], "files", path)
    if fields["defer"].flag() and file and "defer" not in file:
        fields["defer"].advise("also defers the earlier entries for this path")
    content = _content(fields, out)
    if fields["append"].flag():
        file.setdefault("append", []).append(content)
        file.setdefault("follows-link", True)
    elif fields["content"].is_given or fields["source"].is_given:
        if file:
            fields["path"].warn(
                f"was already written at line {out.sources['files', path].line}, and this entry "
                "replaces that; to keep both, add `append: true`"
            )
        file.clear()
        file |= {"contents": content, "follows-link": "auto"}
    # Without a mode, ebc-apply chooses one from the file that is there and from what it will hold.
    if has_mode := bool(fields["permissions"].text().strip()):
        file["mode"] = _mode(fields["permissions"])
    if has_mode or fields["owner"].text().strip():
        _set_owner(path, file, fields, out)
    if fields["defer"].flag():
        file["defer"] = True


def _set_owner(path: str, file: Table, fields: Fields, out: Translation) -> None:
    user, _, group = (name.strip() for name in fields["owner"].text().partition(":"))
    for key, name in zip(_OWNERS, (user, group), strict=True):
        file.pop(key, None)
        if name not in ("", "root", "-1", "none"):
            file[key] = int(name) if re.fullmatch("[0-9]{1,10}", name) else name
            file["owns-parents"] = True
            out.sources["files", path, key] = fields["owner"]
        elif "contents" not in file or (name == "root" and "mode" not in file):
            file[key] = "root"


def _path(value: Value) -> str:
    path = value.text()
    if not path.startswith("/"):
        value.advise(
            "is taken to start at /, and ~ and $HOME are not expanded; write the whole path"
        )
    return posixpath.normpath(clean_path(f"/{path}"))


def _content(fields: Fields, out: Translation) -> str | Table:
    if not fields["source"].is_given:
        return _inline(fields, out)
    source = fields["source"].fields("uri", "headers")
    download: Table = {"source": source.required("uri").text()}
    if headers := {name: value.text() for name, value in source["headers"].entries().items()}:
        download["headers"] = headers
    if fields["content"].is_given:
        download["fallback"] = _inline(fields, out)
    return download


def _inline(fields: Fields, out: Translation) -> str | Table:
    content = fields["content"]
    if content.is_mapping or content.is_list:
        raise content.error("must be text; write `content: |`, and indent the text below it")
    data, encoding = content.binary(), fields["encoding"].text().strip().lower()
    if re.fullmatch(_BASE64, encoding):
        try:
            data = from_base64(data)
        except ValueError:
            raise content.error("is not base64; correct it, or remove `encoding`") from None
    if re.fullmatch(_GZIP, encoding):
        data = gunzip(data, content.place, out.context.budget)
    if not re.fullmatch(f"{_BASE64}|{_GZIP}|text/plain|", encoding):
        fields["encoding"].warn("is unknown, so the content is plain text; use b64, gzip or gz+b64")
    try:
        if b"\0" not in data:
            return data.decode()
    except UnicodeDecodeError:
        pass
    return {"source": f"data:;base64,{base64.b64encode(data).decode()}"}


def _mode(value: Value) -> int | str:
    text = value.text().strip()
    digits = re.fullmatch(r"(?:0o|0*)([0-7]{1,4})", text)
    if type(value.raw) is int and not text.startswith("0"):
        # Programs that write YAML give 0644 as 420. People who write 644 mean 0644.
        if digits and not _is_usual(value.raw):
            raise value.error(f"is decimal without its leading 0; write '0{digits[1]}'")
        bits = value.raw
    else:
        bits = int(digits[1], 8) if digits else -1
    if not 0 <= bits <= 0o7777:
        raise value.error("must be an octal mode in quotes, such as '0644'")
    return bits if bits <= 0o777 else f"{bits:04o}"  # The schema takes some numbers for decimal.


def _is_usual(bits: int) -> bool:
    """Tell whether a mode is a usual one: any access includes reading, and the owner has most."""
    user, group, others = bits >> 6, bits >> 3 & 7, bits & 7
    narrows = user <= 7 and not group & ~user and not others & ~group
    return narrows and bits != 500 and all(each == 0 or each & 4 for each in (user, group, others))


AFTER = ("users",)
KEYS = {
    write_files: "write_files",
}
