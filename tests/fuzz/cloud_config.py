"""Targets for YAML and cloud-init's formats. None follows a reference or runs a command."""

import json
import tomllib

from ebc_core.settings import toml_writer
from ebc_core.userdata.decode import decode
from ebc_core.userdata.formats.cloud_config import keys, users
from fuzz.choices import NUMBERS, Choices
from fuzz.userdata import decoder
from support.cloud_config import APPEND, HASH, mime, script

_CONFIG = f"""users: [default, {{name: a, groups: 'a, b', sudo: [A=B], passwd: {HASH}, uid: 1}}]
write_files:
- &a {{path: /a, permissions: 0644, encoding: gz+b64, content: !!binary aGk=, owner: 'a:b'}}
- <<: *a
  content: |
    a
runcmd:
- a #b
- [a, 1.5, yes]
apt: {{sources: {{a: {{source: 'ppa:a/b'}}}}}}
"""
_FIELDS = (
    *users.FIELDS,
    *"""path content source uri headers encoding owner permissions append defer users list expire
    password type sources key keyid filename primary arches search conf proxy mode delay condition
    all output error url post tries servers enabled trusted default_user rsa_private settings apt
    baseurl debconf_selections nameservers options skip_keys devices device filesystem partition
    layout table_type label size maxsize version config ethernets /dev/a""".split(),  # noqa: SIM905
)
_TEXTS = (
    *("", "a", "default", "root", "/a", "/dev/a", "a:b", "a,b", "0644", "b64", "gzip", "RANDOM"),
    *("reboot", "A=B", "| a", "http://a.test", "auto", "1G", "dict", "append", APPEND, HASH),
)
_RULES = (
    APPEND,
    "dict(recurse_list,allow_delete)+list(replace,recurse_dict)",
    "dict()+str(append)",
)
SEEDS = {
    "yaml_text": [
        _CONFIG.encode(),
        b"a: &a [1]\nb: *a\n? c\n: !!int 1\n---\n",
        b'{"runcmd": ["a"]}',
    ],
    "cloud_init_parts": [
        text.encode()
        for text in (
            mime(
                f"#cloud-config\n{_CONFIG}",
                ("runcmd: [b]", "text/cloud-config", f"Merge-Type: {APPEND}"),
            ),
            mime((script("a"), "text/x-shellscript-per-boot; name=a"), "#cloud-boothook\na"),
            "#include\ndata:,%23cloud-config%0Alocale:%20C\nfile:///a\n",
            '#cloud-config-archive\n- "#!/bin/sh\\na"\n- {type: a/b, content: a, filename: a}\n',
            "## template: jinja\n#cloud-config\n{% if v1.region %}a: {{ ds }}{% endif %}",
        )
    ],
}


def cloud_init_parts(data):
    """What is valid must also convert to TOML that means the same."""
    decoder(data)
    document = {"settings": decode(data, "input", fetch=False) or {}}
    if "null" not in json.dumps(document):
        assert tomllib.loads(toml_writer.dumps(document)) == document


def yaml_text(data):
    decoder(b"#cloud-config\n" + data)


def cloud_config(data):
    """Known keys with values of any shape, in up to three parts."""
    choices = Choices(data)
    names = [
        choices.pick(sorted(keys.KNOWN if choices.one_in(8) else keys.TRANSLATED)) for _ in range(3)
    ]

    def value(depth):
        kind = choices.below(6 if depth < 4 else 3)
        if kind < 3:
            return (
                choices.text(_TEXTS) if kind else choices.pick((None, True, False, 1.5, *NUMBERS))
            )
        if kind == 3:
            return [value(depth + 1) for _ in range(choices.below(4))]
        return {choices.pick(_FIELDS): value(depth + 1) for _ in range(choices.below(5))}

    def part():
        config = {name: value(0) for name in names[: 1 + choices.below(3)]}
        if choices.one_in(3):
            config["merge_how"] = choices.pick(_RULES)
        return f"#cloud-config\n{json.dumps(config)}"

    cloud_init_parts(mime(*(part() for _ in range(1 + choices.below(3)))).encode())
