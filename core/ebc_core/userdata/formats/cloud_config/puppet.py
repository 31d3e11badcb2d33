"""The key `puppet`."""

import yaml

from ebc_core.userdata.formats.cloud_config.modules import (
    Module,
    fields_of,
    piped,
    plain,
    words,
    writing,
)
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields

_FIELDS = (
    *("install", "install_type", "package_name", "version", "collection", "aio_install_url"),
    *("cleanup", "conf", "conf_file", "ssl_dir", "csr_attributes", "csr_attributes_path"),
    *("exec", "exec_args", "start_service"),
)
_INSTALLER = "https://raw.githubusercontent.com/puppetlabs/install-puppet/main/install.sh"
_EDIT_CONF = """\
python3 - %s <<'END'
import configparser, os, pathlib, shutil, socket, sys
path, conf = pathlib.Path(sys.argv[1]), configparser.ConfigParser(interpolation=None, strict=False)
path.parent.mkdir(parents=True, exist_ok=True)
if path.exists():
    conf.read_file(map(str.lstrip, path.read_text().splitlines()))
    shutil.copy(path, f"{path}.old")
for section, name, value in %s:
    if name == "certname":
        value = value.replace("%%f", socket.getfqdn()).replace("%%i", os.environ["INSTANCE_ID"])
    conf.read_dict({section: {name: value.lower() if name == "certname" else value}})
with path.open("w") as file:
    conf.write(file)
END"""


def puppet(config: Fields, out: Translation) -> None:
    fields = fields_of(config, "puppet", *_FIELDS)
    if not config["puppet"].is_mapping:
        return
    module = Module("puppet", config["puppet"], out)
    is_aio = fields["install_type"].choice("packages", "aio") == "aio"
    if fields["install"].flag(default=True):
        _install(fields, module, is_aio)
    lines = ['PATH="/opt/puppetlabs/bin:$PATH"', *_configuration(fields, is_aio)]
    has_service = fields["start_service"].flag(default=True)
    either = "systemctl {0} puppet-agent.service 2>/dev/null || systemctl {0} puppet.service"
    lines.append(either.format("enable") * has_service)
    if fields["exec"].flag():
        given = fields["exec_args"]
        arguments = given.texts() if given.is_list else given.text().split() or ["--test"]
        # With --test, the exit code 2 says that it has made changes.
        lines.append(f"{words('puppet', 'agent', *arguments)} || [ $? = 2 ]")
    module.script(*lines, either.format("start") * has_service)


def _install(fields: Fields, module: Module, is_aio: bool) -> None:
    version = fields["version"].text()
    if is_aio:
        flags = {"-v": version, "-c": fields["collection"].text()}
        arguments = [word for flag, text in flags.items() if text for word in (flag, text)]
        arguments += ["--cleanup"] * fields["cleanup"].flag(default=True)
        source = fields["aio_install_url"].text() or _INSTALLER
        module.command("install", script={"source": source}, arguments=arguments)
    else:
        names = fields["package_name"].texts() or ["puppet-agent", "puppet"]
        module.install(["|".join(f"{name}={version}" if version else name for name in names)])


def _configuration(fields: Fields, is_aio: bool) -> list[str]:
    def path(field: str, setting: str) -> str:
        return words(fields[field].text()) or f'"$(puppet config print {setting})"'

    sections, lines = fields["conf"].entries(), []
    if (certificate := sections.pop("ca_cert", None)) and certificate.text():
        lines += [
            f"ssl={path('ssl_dir', 'ssldir')}",
            'mkdir -p "${ssl:?}/certs"; chmod 771 "$ssl"',
            f'{piped(certificate.text())} >"$ssl/certs/ca.pem"',
            f'chown {"root" if is_aio else "puppet"}:root "$ssl" "$ssl/certs" "$ssl/certs/ca.pem"',
        ]
    settings = [
        (section, name, value.text())
        for section, entries in sections.items()
        for name, value in entries.entries().items()
    ]
    if settings:
        lines.append(f"conf={path('conf_file', 'config')}")
        lines.append(_EDIT_CONF % ('"${conf:?}"', ascii(settings)))
    if fields["csr_attributes"].entries():
        text = yaml.safe_dump(plain(fields["csr_attributes"]))
        lines.append(f"csr={path('csr_attributes_path', 'csr_attributes')}")
        lines.append(writing(text, '"$csr"', 0o600))
    return lines


KEYS = {puppet: "puppet"}
