"""The subcommands and flags. Each imports its work late, so that the manual needs only click."""

import sys

import click

from ebc_core import __version__
from ebc_core.runtime import options
from ebc_core.runtime.errors import BadUsage
from ebc_core.state.cloud_init_view import VERSION

_FILE = click.Path(dir_okay=False)
# cloud-init's other subcommands, and what does their job here.
_OURS = {
    "init": "early-boot-config rerun",
    "modules": "ebc-apply --phase commands",
    "single": "ebc-apply FILE",
    "analyze": "early-boot-config status --all",
    "collect-logs": "early-boot-config status --all",
    "devel": "early-boot-config convert FILE",
}


class _Commands(click.Group):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands and not ctx.resilient_parsing:
            raise BadUsage(
                f"this is early-boot-config, which answers only for {', '.join(self.commands)}; "
                f"in place of {cmd_name}, use `{_OURS.get(cmd_name, 'early-boot-config --help')}`"
            )
        return self.commands.get(cmd_name)


def _version(context: click.Context, _: click.Parameter, is_asked: bool) -> None:
    """Print two words, as cloud-init does. Programs compare the start of the second."""
    if is_asked and not context.resilient_parsing:
        click.echo(f"{sys.argv[0]} {VERSION}+early-boot-config.{__version__}")
        context.exit()


_with_version = click.option(
    *("-v", "--version"),
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_version,
    help="Show the release of cloud-init that this answers for, and our own.",
)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@_with_version
@click.option("-d", "--debug", "--force", is_flag=True, expose_value=False, hidden=True)
@options.root
def cli() -> None:
    """Answer for cloud-init, from the state of early-boot-config.

    The package early-boot-config-cloud installs this as cloud-init and as cloud-id.
    """


@cli.command()
@click.option("-w", "--wait", is_flag=True, help="Wait until the boot has ended.")
@click.option("-l", "--long", is_flag=True, help="Add the errors and the warnings.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["tabular", "json", "yaml"]),
    default="tabular",
    help="How to print it (default tabular).",
)
@options.root
def status(wait: bool, long: bool, form: str) -> None:
    """Say how far the boot has come. Exits 1 after an error, and 2 if it is degraded."""
    from ebc_cli.cloud_init.status import show

    sys.exit(show(wait, long, form))


@cli.command()
@click.argument("varname", required=False)
@click.option("-a", "--all", "everything", is_flag=True, help="Print all of the instance's data.")
@click.option("-l", "--list-keys", is_flag=True, help="List the keys, at the top or in VARNAME.")
@click.option("-f", "--format", "template", metavar="TEMPLATE", help="Render a Jinja template.")
@click.option("-i", "--instance-data", type=_FILE, help="Read this instance-data.json.")
@click.option("-u", "--user-data", type=_FILE, help="Take `userdata` from this file.")
@click.option("-v", "--vendor-data", type=_FILE, help="Take `vendordata` from this file.")
@click.option("-d", "--debug", is_flag=True, expose_value=False, hidden=True)
@options.root
def query(
    varname: str | None,
    everything: bool,
    list_keys: bool,
    template: str | None,
    instance_data: str | None,
    user_data: str | None,
    vendor_data: str | None,
) -> None:
    """Print the instance's data, or one value such as v1.region. Only root sees all of it."""
    from ebc_cli.cloud_init.query import Files, show

    show(varname, everything, list_keys, template, Files(instance_data, user_data, vendor_data))


@cli.command()
@click.option("-c", "--config-file", type=_FILE, help="Check this file.")
@click.option(
    *("-t", "--schema-type"),
    type=click.Choice(["cloud-config", "network-config"]),
    default="cloud-config",
    help="What the file is (default cloud-config).",
)
@click.option("-i", "--instance-data", type=_FILE, help="Render a template with this data.")
@click.option("--system", is_flag=True, help="Report on the user data that this machine was given.")
@click.option("--annotate", is_flag=True, help="Print the file, with each error after its line.")
@options.root
def schema(
    config_file: str | None,
    schema_type: str,
    instance_data: str | None,
    system: bool,
    annotate: bool,
) -> None:
    """Check user data, by the rules of `early-boot-config check`."""
    from ebc_cli.cloud_init.schema import check

    check(config_file, system, schema_type == "network-config", instance_data, annotate)


@cli.command()
@click.argument("more_configs", nargs=-1, metavar="[KIND]...")
@click.option("-l", "--logs", is_flag=True, help="Also remove the logs.")
@click.option("-s", "--seed", is_flag=True, help="Also remove /var/lib/cloud/seed.")
@click.option("--machine-id", is_flag=True, help="Have the next boot make a new machine id.")
@click.option(
    *("-c", "--configs"),
    multiple=True,
    metavar="KIND",
    help="Also remove the files written for network, for ssh_config, or all of them.",
)
@click.option("-r", "--reboot", is_flag=True, help="Reboot afterwards.")
@options.root
def clean(
    more_configs: tuple[str, ...],
    logs: bool,
    seed: bool,
    machine_id: bool,
    configs: tuple[str, ...],
    reboot: bool,
) -> None:
    """Make the next boot a first boot. For an image, `early-boot-config seal` removes more."""
    from ebc_cli.cloud_init.cleaning import clean

    kinds = {*configs, *more_configs}
    if kinds - {"all", "network", "ssh_config"} or (more_configs and not configs):
        raise BadUsage("--configs takes all, network or ssh_config")
    clean(logs, seed, machine_id, kinds, reboot)


@cli.command("cloud-id")
@click.option("-l", "--long", is_flag=True, help="Add the region, after a tab.")
@click.option("-j", "--json", "as_json", is_flag=True, help="Print all of v1.")
@click.option("-i", "--instance-data", type=_FILE, help="Read this instance-data.json.")
@click.help_option("-h", "--help")
@_with_version
@options.root
def cloud_id(long: bool, as_json: bool, instance_data: str | None) -> None:
    """Print the cloud's name. Exits 2 if the suite is turned off, and 3 if it has not started."""
    from ebc_cli.cloud_init.query import show_cloud_id

    sys.exit(show_cloud_id(long, as_json, instance_data))
