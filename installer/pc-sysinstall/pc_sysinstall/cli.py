"""The `pc-sysinstall` command."""

from collections.abc import Sequence
from pathlib import Path

import click

from zfscore.errors import Problem
from zfscore.terminal import LazyGroup, dry_run_option, run_command

_QUERIES = {
    "detect-emulation": "Say whether this is VirtualBox or VMware.",
    "detect-laptop": "Say whether this is a laptop.",
    "detect-nics": "List the network interfaces.",
    "disk-info": "Show a disk's geometry and size.",
    "disk-list": "List the disks.",
    "disk-part": "Show a disk's partitions and free space.",
    "list-config": "Show what this installer installs.",
    "list-tzones": "List the values of timeZone.",
    "list-zpools": "List the pools that could be imported.",
    "query-langs": "List the values of localizeLang.",
    "setup-ssh-keys": "Let this machine log in to a backup server.",
    "sys-mem": "Show the memory in MB.",
    "test-live": "Exit with 0 if this is a live medium.",
    "test-netup": "Exit with 0 if this machine has a default route.",
    "xkeyboard-layouts": "List the values of localizeKeyLayout.",
    "xkeyboard-models": "List the values of localizeKeyModel.",
    "xkeyboard-variants": "List the values of localizeKeyVariant.",
}
_OF_THE_ORIGINAL_MEDIA = (
    *("start-autoinstall", "install-image", "enable-net", "detect-country", "part-label"),
    *("list-components", "list-mirrors", "set-mirror", "list-rsync-backups", "update-part-list"),
    *("send-logs", "create-part", "delete-part", "get-packages", "list-packages"),
)


class _Commands(LazyGroup):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] in _OF_THE_ORIGINAL_MEDIA:
            raise Problem(
                f"{args[0]} is not supported", "It belongs to PC-BSD's media and servers."
            )
        if not ctx.resilient_parsing and not self.get_command(ctx, args[0]):
            raise Problem(f"Unknown Command: {args[0]}", try_next="See: pc-sysinstall help")
        return super().resolve_command(ctx, args)


@click.group(
    "pc-sysinstall",
    cls=_Commands,
    package="pc_sysinstall",
    places={name: (f"queries:{name.replace('-', '_')}", text) for name, text in _QUERIES.items()}
    | {"wizard": ("wizard.command:wizard", "Install or restore by answering questions.")},
    invoke_without_command=True,
)
@click.option(
    "-c", "file", type=click.Path(path_type=Path), metavar="FILE", help="Install as FILE says."
)
@dry_run_option
@click.version_option(package_name="zfs-lifeboat")
@click.pass_context
def pc_sysinstall(context: click.Context, file: Path | None, dry_run: bool) -> None:
    """Install Debian on ZFS with boot environments, or restore a machine from its backup.

    \b
    Check a configuration and see which disks it would erase, then install:
      pc-sysinstall -c install.cfg --dry-run
      pc-sysinstall -c install.cfg

    Or answer questions instead: pc-sysinstall wizard
    """
    if bool(file) == bool(context.invoked_subcommand):
        raise click.UsageError("Give either -c FILE or a command.")
    if file:
        from pc_sysinstall.install import install

        install(file, dry_run=dry_run)


def run(arguments: Sequence[str]) -> int:
    return run_command(pc_sysinstall, arguments, "EXITERROR")
