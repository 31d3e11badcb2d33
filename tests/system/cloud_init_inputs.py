"""User data for the differential test. Commands add their lines to /trace."""

import base64
import gzip

from support.cloud_config import APPEND, HASH, mime, script

A, B = (f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{letter * 43} {letter}@test" for letter in "AB")
BINARY = base64.b64encode(bytes(range(256))).decode()
PACKED = base64.b64encode(gzip.compress(b"packed\n")).decode()
SUDO = "ALL=(ALL) NOPASSWD:ALL"

_CONFIGS = {
    # Files
    "a file's defaults": "write_files: [{path: /srv/a}, {path: /srv/n/e/w, content: é}]",
    "modes": """write_files:
- {path: /srv/a, permissions: 0600}
- {path: /srv/b, permissions: '755'}
- {path: /srv/c, permissions: 0o640}
- {path: /srv/d, permissions: 420}
- {path: /srv/e, permissions: '01755'}""",
    "encodings": f"""write_files:
- {{path: /srv/a, encoding: b64, content: '{BINARY}'}}
- {{path: /srv/b, encoding: gz+b64, content: '{PACKED}'}}
- {{path: /srv/c, encoding: gzip, content: !!binary '{PACKED}'}}
- {{path: /srv/d, encoding: Base64, content: aGk=}}
- {{path: /srv/e, encoding: rot13, content: aGk=}}""",
    "block scalars": """write_files:
- path: /srv/a
  content: |
    one # kept
      two: $x

- path: /srv/b
  content: >-
    folded
    text""",
    "overwriting": "write_files: [{path: /etc/issue, content: a}, {path: /etc/issue, content: b}]",
    "appending": """write_files:
- {path: /etc/issue, content: more, append: true}
- {path: /srv/a, content: one, permissions: '0600'}
- {path: /srv/a, content: two, append: true, permissions: '0640'}
- {path: /srv/b, content: new, append: yes}""",
    "a linked folder": "write_files: [{path: /lib/a, content: a}]",
    "writing to a link": "write_files: [{path: /etc/sysctl.d/99-sysctl.conf, content: '# a'}]",
    "appending to a link": "write_files: [{path: /etc/os-release, content: A=b, append: true}]",
    "owners": """write_files:
- {path: /srv/n/e/w, owner: 'www-data:adm'}
- {path: /srv/a, owner: daemon}""",
    "a deferred file in a new home": """users: [ann]
write_files: [{path: /home/ann/.config/a, owner: 'ann:ann', defer: true, content: a}]""",
    "a relative path": "write_files: [{path: srv/../srv/a, content: a}]",
    "a file from a URL": "write_files: [{path: /srv/a, source: {uri: 'http://127.0.0.1/page'}}]",
    "anchors": """write_files:
- &private {path: /srv/a, permissions: '0600', content: a}
- {<<: *private, path: /srv/b}""",
    # Accounts
    "nothing but a comment": "# nothing",
    "users without default": f"users: [{{name: ann, ssh_authorized_keys: [{A}]}}]",
    "users with default": f"users: [default, ann]\nssh_authorized_keys: [{A}, {B}, {A}]",
    "no users": f"users: []\nssh_authorized_keys: [{A}]",
    "users as text": "users: ann, default",
    "users as a mapping": "users: {ann: {shell: /bin/bash}, bob: true, cy: false}",
    "a user's fields": """users:
- {name: ann, gecos: Ann A, homedir: /srv/ann, shell: /bin/bash, uid: '4000'}
- {name: bob, expiredate: '2040-01-02', no_create_home: true}
- {name: svc, system: true}""",
    "hyphens": f"""users:
- {{name: ann, ssh-authorized-keys: [{A}], lock-passwd: false, passwd: '{HASH}'}}""",
    "misplaced keys": "users: [{name: ann, ssh_pwauth: false, home: /srv/ann}]",
    "a user's groups": """users:
- {name: ann, groups: 'adm, docker'}
- {name: bob, groups: [sudo, docker], primary_group: staff}
- {name: cy, no_user_group: true}""",
    "groups": "groups: [one, {two: [root, daemon]}, {three: root}, {two: root}]",
    "a key given twice": f"user: {{ssh_authorized_keys: [{A}]}}\nssh_authorized_keys: [{B}, {A}]",
    "a user listed twice": "users: [{name: a, shell: /bin/bash}, {name: a, gecos: A, shell: /x}]",
    "sudo": f"""users:
- {{name: ann, sudo: '{SUDO}'}}
- {{name: bob, sudo: ['ALL=(root) /usr/bin/id', 'ALL=(daemon) NOPASSWD: /usr/bin/env']}}
- {{name: cy, sudo: false}}
- {{name: di, sudo: null}}""",
    "a renamed default user": f"user: ann\nssh_authorized_keys: [{A}]",
    "user beside users": "user: {name: ann, sudo: null, shell: /bin/sh}\nusers: [bob]",
    "system_info": "system_info: {default_user: {name: ann, groups: [adm], gecos: Ann}}",
    "root's keys allowed": f"disable_root: false\nssh_authorized_keys: [{A}]",
    "root as a user": f"users: [{{name: root, ssh_authorized_keys: [{A}]}}]",
    "root as the default user": f"user: root\ndisable_root: false\nssh_authorized_keys: [{A}]",
    # Passwords
    "locked by default": f"""users:
- {{name: ann, passwd: '{HASH}'}}
- {{name: bob, plain_text_passwd: second}}""",
    "unlocked": f"""users:
- {{name: ann, hashed_passwd: '{HASH}', lock_passwd: false}}
- {{name: bob, plain_text_passwd: 'pass: wörd#1', lock_passwd: false}}""",
    "unlocked with no password": "users: [{name: ann, lock_passwd: false}]",
    "password expires": "password: first",
    "password as a hash": f"password: '{HASH}'\nchpasswd: {{expire: false}}\nssh_pwauth: no",
    "password as a number": "password: 1234\nssh_pwauth: 'yes'",
    "chpasswd.users": f"""users: [ann, bob]
chpasswd:
  users: [{{name: ann, password: '{HASH}'}}, {{name: bob, password: second, type: text}}]""",
    "chpasswd.list as text": """password: '1234'
chpasswd:
  expire: False
  list: |
    root:first
    debian:pass: wörd#1""",
    "chpasswd.list as a list": f"users: [ann]\nchpasswd: {{list: ['ann:{HASH}', 'root:second']}}",
    # The host
    "a short name": "hostname: web\nmanage_etc_hosts: localhost\nfqdn: web.example.test",
    "a dotted name": "hostname: web.example.test\nmanage_etc_hosts: true",
    "the full name": "fqdn: web.example.test\nprefer_fqdn_over_hostname: true",
    "a time zone": "timezone: Asia/Tokyo",
    "as Proxmox writes it": f"""hostname: vm
manage_etc_hosts: true
fqdn: vm.example.test
user: ann
password: {HASH}
ssh_authorized_keys:
  - {A}
chpasswd:
  expire: False
users:
  - default""",
    # Commands
    "runcmd is one script": """runcmd:
- pwd >>/trace
- cd /srv
- X=1; false
- echo $X $PWD >>/trace
- [sh, -c, 'printf "<%s>" "$@" >>/trace', sh, a b, $X, "it's", '', 7]
- null
- touch made
- |
  cat >>/trace <<END
  a: b
  END""",
    "a command's comment": "runcmd:\n- echo a >>/trace # b",
    "the order of the stages": """bootcmd: ['ls /srv >>/trace; echo boot $INSTANCE_ID >>/trace']
write_files: [{path: /srv/a}, {path: /srv/b, defer: true}]
runcmd: [ls /srv /home >>/trace]""",
}
_FIRST = (
    "#cloud-config\nruncmd: [echo 1 >>/trace]\ntimezone: Asia/Tokyo\nchpasswd: {expire: false}\n"
)
_SECOND = (
    "#cloud-config\nruncmd: [echo 2 >>/trace]\ntimezone: UTC\nchpasswd: {list: 'root:first'}\n"
)

# The seed's user-data, and perhaps its vendor-data and meta-data.
ONE_BOOT = {name: f"#cloud-config\n{text}\n" for name, text in _CONFIGS.items()} | {
    "gzip": gzip.compress(_FIRST.encode()),
    "a later part replaces": mime(_FIRST, _SECOND),
    "merge_how appends": mime(_FIRST, f"{_SECOND}merge_how: {APPEND}"),
    "merge_how as a list": mime(
        _FIRST,
        _SECOND
        + "merge_how: [{name: list, settings: [prepend]}, {name: dict, settings: [recurse_list]}]",
    ),
    "merge_how counts for its own part": mime(f"{_FIRST}merge_how: {APPEND}", _SECOND),
    "a Merge-Type header": mime(_FIRST, (_SECOND, "text/cloud-config", f"Merge-Type: {APPEND}")),
    "the order of scripts": mime(
        (script("z"), "text/x-shellscript", 'Content-Disposition: attachment; filename="z.sh"'),
        _FIRST,
        script("unnamed") + "exit 3\n",
        (script("a"), "text/x-shellscript", 'Content-Disposition: attachment; filename="a.sh"'),
        script("unnamed too"),
    ),
    "a part for another program": mime(("kind: NodeConfig", "application/node.eks.aws"), _FIRST),
    "an archive": """#cloud-config-archive
- "#!/bin/sh\\necho script >>/trace\\n"
- {type: text/cloud-config, content: 'runcmd: [echo config >>/trace]'}
- content: 'timezone: Asia/Tokyo'
""",
    "an include": "#include\n# a comment\nhttp://127.0.0.1/config\n\nhttp://127.0.0.1/script\n",
    "a template": (
        """## template: jinja
#cloud-config
hostname: "{{ v1.local_hostname }}"
write_files:
- path: /srv/{{ v1.instance_id }}
  content: |
    {{ v1.local_hostname }} {{ ds.meta_data.local_hostname }} {{ instance_id | upper }}
    {{ v1.distro }} {{ v1.distro_release }} {{ v1.machine }} {{ v1.cloud_name }} {{ nothing }}
{% if v1.distro == "debian" %}
    {{ ds.meta_data["instance-id"] }} {{ v1.platform }} {{ v1.region }}
{% endif %}
""",
        "",
        "instance-id: i-7\nlocal-hostname: seed.example.test\n",
    ),
    "a template of a script": f"## template: jinja\n{script('{{ v1.instance_id }}')}",
    "vendor data": (
        mime(_FIRST, script("user")),
        mime(f"{_SECOND}write_files: [{{path: /srv/vendor}}]", script("vendor")),
    ),
    "no vendor data": (f"{_FIRST}vendor_data: {{enabled: false}}\n", script("vendor")),
}
TWO_BOOTS = {
    "how often scripts run": mime(
        script("plain"),
        *(
            (script(kind), f"text/x-shellscript-per-{kind}")
            for kind in ("instance", "boot", "once")
        ),
        "#cloud-boothook\n#!/bin/sh\necho hook $INSTANCE_ID >>/trace\n",
        "#cloud-config\nbootcmd: [echo bootcmd >>/trace]\nruncmd: [echo runcmd >>/trace]\n",
    ),
    "as Lima writes it": f"""#cloud-config
users: [{{name: lima, uid: "5010", sudo: '{SUDO}', lock_passwd: true, ssh-authorized-keys: [{A}]}}]
write_files:
- path: /var/lib/cloud/scripts/per-boot/00-boot.sh
  permissions: '0755'
  content: "#!/bin/sh\\necho boot >>/trace\\n"
""",
    "cloud-init-per": """#cloud-config
bootcmd:
- [cloud-init-per, once, a-b, sh, -c, 'echo once >>/trace; false']
- cloud-init-per instance a sh -c 'echo instance >>/trace'
- cloud-init-per always a sh -c 'echo always >>/trace'
""",
}
PAGES = {"page": "from a URL\n", "config": _FIRST, "script": script("included")}
