"""The command line. Each subcommand imports its libraries when it runs."""

import functools
import re
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from ebc_core.runtime import options
from ebc_core.runtime.entry import output, output_secret
from ebc_core.runtime.errors import BadUsage

if TYPE_CHECKING:
    from ebc_publish.wrapping import Wrapping

_WRAPPING = ("encrypt_to", "sign", "valid_for")
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_files = click.argument("files", nargs=-1, type=click.Path(allow_dash=True))
_timeout = options.timeout("How long to wait for the server")


def _seconds(_context: click.Context, _parameter: click.Parameter, text: str) -> int | None:
    if text.lower() == "never":
        return None
    if re.fullmatch(r"(?:[0-9]{1,9}[dhms]){1,4}", text):
        terms = re.findall(r"(\d+)(\w)", text)
        if seconds := sum(int(number) * _UNITS[unit] for number, unit in terms):
            return seconds
    raise click.BadParameter("give a time above zero with its unit, such as 1h30m or 7d, or never")


def _wrapping(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags that encrypt and sign, and pass them to the command as `wrapping`."""

    @click.option(
        "--encrypt-to",
        multiple=True,
        metavar="RECIPIENT",
        help="Encrypt with age to age1..., a public SSH key, or those in a file. May be repeated.",
    )
    @click.option(
        "--sign",
        type=click.Path(exists=True, dir_okay=False),
        metavar="KEY",
        help="Sign with this private SSH key, or with this public key's in ssh-agent.",
    )
    @click.option(
        "--valid-for",
        default="never",
        callback=_seconds,
        metavar="TIME",
        help="Let the signature expire after this long, such as 2h or 30d.",
    )
    @options.identity
    @functools.wraps(command)
    def wrapped(
        encrypt_to: tuple[str, ...], sign: str | None, valid_for: int | None, **others: Any
    ) -> None:
        from ebc_publish.wrapping import Wrapping

        if valid_for and not sign:
            raise click.UsageError("--valid-for goes with --sign")
        command(wrapping=Wrapping(encrypt_to, sign, valid_for), **others)

    return wrapped


def _output(what: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        "-o",
        "--output",
        "path",
        required=True,
        type=click.Path(dir_okay=False, readable=False, allow_dash=True),
        help=f"The {what} to write, or - for stdout.",
    )


def _save(content: bytes, path: str, inputs: tuple[str | None, ...]) -> None:
    from ebc_publish.output import save

    save(content, path, list(filter(None, inputs)))
    if path != "-":
        output(path)


def _refuse_flags_with(flag: str, *names: str) -> None:
    """Refuse the parameters that `flag` would leave without effect."""
    context = click.get_current_context()
    for each in context.command.params:
        source = context.get_parameter_source(each.name or "")
        typed = source is click.core.ParameterSource.COMMANDLINE
        if each.name in names and typed and context.params[each.name] != ():
            other = each.opts[0] if isinstance(each, click.Option) else "FILES"
            raise click.UsageError(f"{flag} does not go with {other}")


def _files_or_stdin(files: tuple[str, ...]) -> tuple[str, ...]:
    if not files and (sys.stdin is None or sys.stdin.isatty()):
        raise click.UsageError("name a file, or pipe the user data to stdin")
    return files or ("-",)


def _is_piped() -> bool:
    """Tell whether stdin holds anything, and leave that to be read."""
    stream: Any = sys.stdin
    return stream is not None and not stream.isatty() and bool(stream.buffer.peek(1))


def _show(user_data: bytes) -> None:
    """The exact bytes, except on a terminal, which might act on their control characters."""
    if sys.stdout.isatty():
        output("\n".join(line.decode(errors="backslashreplace") for line in user_data.splitlines()))
    else:
        sys.stdout.buffer.write(user_data)
        sys.stdout.buffer.flush()


@click.group("ebc-publish")
@options.common
def cli() -> None:
    """Get user data to a machine through a bucket, vSphere, a CD image or a file.

    FILES hold user data in any format; without any, or for -, stdin is read. They are layered and
    validated as by `early-boot-config check`, before anything is touched.
    """
    if sys.stdout is None:
        raise click.UsageError("stdout is closed, so the result would be lost; redirect it")


@cli.command()
@_files
@options.files_dir
@click.option(
    "--name", required=True, metavar="NAME", help="What to publish under, such as a cluster's name."
)
@click.option(
    "--store",
    type=click.Choice(["gcs", "s3"], case_sensitive=False),
    default="gcs",
    help="Google Cloud Storage (default), or S3 and the stores compatible with it.",
)
@click.option(
    "--bucket", metavar="BUCKET", help="Use this bucket of yours, not NAME-bootstrap-ignition."
)
@click.option("--endpoint-url", metavar="URL", help="The store's address, if not the vendor's.")
@click.option("--region", metavar="REGION", help="Where to create the bucket.")
@click.option("--project", metavar="ID", help="For gcs: the project that owns the bucket.")
@click.option("--sign-as", metavar="EMAIL", help="For gcs: have IAM sign as this service account.")
@click.option(
    "--expires",
    default="1h",
    callback=_seconds,
    metavar="TIME",
    help="How long the URL works, such as 30m or 7d (default 1h). With `never` it is an s3:// or "
    "gs:// URL, which the machine reads with its own role or service account.",
)
@click.option(
    "--ignition-version",
    metavar="X.Y",
    help="The stub's spec (default 2.3, or the lowest that the config and the flags allow).",
)
@click.option("--proxy", metavar="URL", help="The proxy that the machine downloads through.")
@click.option(
    "--no-proxy",
    multiple=True,
    metavar="HOSTS",
    help="What the machine reaches directly, separated by commas.",
)
@click.option(
    "--ca-file",
    multiple=True,
    type=click.Path(dir_okay=False),
    help="PEM certificates that the machine should also trust. May be repeated.",
)
@click.option("--delete", is_flag=True, help="Remove what NAME published, and list it.")
@_wrapping
@_timeout
@options.common
def bucket(
    files: tuple[str, ...],
    files_dir: str | None,
    expires: int | None,
    ignition_version: str | None,
    proxy: str | None,
    no_proxy: tuple[str, ...],
    ca_file: tuple[str, ...],
    delete: bool,
    wrapping: "Wrapping",
    **where: Any,
) -> None:
    """Upload to a private bucket, and print a stub for it.

    Pass the stub as user data: it is a small Ignition config with a signed URL and a hash.
    Whoever has it can read the config until the URL expires. Credentials are those of the
    vendor's own tools.
    """
    from ebc_publish import buckets, payload, stub
    from ebc_publish.store import Place

    if where["store"] == "s3":
        _refuse_flags_with("--store s3", "project", "sign_as")
    if expires is None:
        _refuse_flags_with("--expires never", "sign_as")
    place = Place(**where)
    place.check()
    if delete:
        for_publishing = ("expires", "sign_as", "ignition_version", "proxy", "no_proxy", "ca_file")
        _refuse_flags_with("--delete", "files", "files_dir", *for_publishing, *_WRAPPING)
        for removed in buckets.delete(place):
            output(removed)
        return
    network = stub.network(proxy, no_proxy, ca_file)
    config = payload.load(_files_or_stdin(files), files_dir, wrapping)
    version = stub.version(ignition_version, config.generation, network)
    if expires is None and place.store == "gcs" and config.generation:
        version = stub.for_gs_url(version, may_raise=not ignition_version)
    # Ignition takes no gzip from a reference before spec 3.1.
    data = payload.unpacked(config.data) if config.generation else config.data
    pointer = stub.text(version, network, buckets.publish(place, data, expires), data)
    # A signed URL opens the config, and a proxy's URL may hold a password.
    show = output_secret if expires or proxy else output
    show(wrapping.signed(pointer.encode()).decode().rstrip())


@cli.command()
@_files
@options.files_dir
@click.option("--vm", required=True, metavar="VM", help="The VM's name, inventory path or UUID.")
@click.option("--power-on", is_flag=True, help="Then start the VM.")
@click.option("--show", is_flag=True, help="Print the VM's user data, and change nothing.")
@click.option("--clear", is_flag=True, help="Remove the VM's user data.")
@click.option(
    "--insecure",
    is_flag=True,
    envvar="GOVC_INSECURE",
    help="Do not verify the server's certificate. Also GOVC_INSECURE.",
)
@_wrapping
@_timeout
@options.common
def vsphere(
    files: tuple[str, ...],
    files_dir: str | None,
    vm: str,
    power_on: bool,
    show: bool,
    clear: bool,
    insecure: bool,
    wrapping: "Wrapping",
) -> None:
    """Set a VM's guestinfo, and print its inventory path.

    The server and the login come from GOVC_URL, GOVC_USERNAME and GOVC_PASSWORD.
    GOVC_TLS_CA_CERTS names the CA files to trust, and GOVC_DATACENTER where to look for a name.
    """
    from ebc_publish import guestinfo, payload, sdk

    if show:
        _refuse_flags_with("--show", "files", "files_dir", "power_on", "clear", *_WRAPPING)
    elif clear:
        _refuse_flags_with("--clear", "files", "files_dir", *_WRAPPING)
    wanted = guestinfo.values(
        None if show or clear else payload.load(_files_or_stdin(files), files_dir, wrapping)
    )
    with sdk.importing("vsphere", "pyvmomi", extra=None):
        from ebc_publish import machines, vcenter

    with vcenter.session(insecure) as content:
        machine = machines.find(content, vm)
        if show:
            _show(guestinfo.user_data(machine.extra_config(), machine.path))
            return
        machine.configure(wanted)
        if power_on:
            machine.power_on()
        output(machine.path)


@cli.command()
@_files
@options.files_dir
@_output("image")
@click.option("--ovf", is_flag=True, help="Write an OVF environment, not a user-data file.")
@click.option("--nocloud", is_flag=True, help="Write a NoCloud seed, labelled cidata.")
@_wrapping
@options.seed
@options.common
def iso(
    files: tuple[str, ...],
    files_dir: str | None,
    path: str,
    ovf: bool,
    nocloud: bool,
    wrapping: "Wrapping",
    **more: Any,
) -> None:
    """Write a CD image of the user data, and print its path.

    A NoCloud seed can also hold a network config, a host name and SSH keys. With any of those, it
    needs no user data.
    """
    from ebc_publish import payload, sdk, seed

    if ovf and nocloud:
        raise BadUsage("give --ovf or --nocloud, not both")
    has_more = any(value not in (None, ()) for value in more.values())
    if has_more and not nocloud:
        raise BadUsage("--network-config, --hostname and --ssh-key go with --nocloud")
    if wrapping.key and more["ssh_keys"]:
        raise BadUsage("--sign does not cover --ssh-key; put the key into the user data")
    is_wanted = files or not has_more or any(wrapping) or _is_piped()
    data = payload.load(_files_or_stdin(files), files_dir, wrapping).data if is_wanted else b""
    with sdk.importing("iso", "pycdlib", extra="iso"):
        from ebc_publish import disc

    if nocloud:
        image = disc.nocloud_seed(seed.contents(data, **more))
    else:
        image = disc.ovf_environment(data) if ovf else disc.plain(data)
    _save(image, path, (*files, *more["ssh_keys"], more["network_config"], wrapping.key))


@cli.command()
@_files
@options.files_dir
@_output("file")
@_wrapping
@options.common
def pack(files: tuple[str, ...], files_dir: str | None, path: str, wrapping: "Wrapping") -> None:
    """Write the user data as one file, and print its path.

    Once it is encrypted or signed it is plain text, which any platform takes.
    """
    from ebc_publish import payload

    config = payload.load(_files_or_stdin(files), files_dir, wrapping)
    _save(config.data, path, (*files, wrapping.key))
