"""Users and passwords."""

from collections.abc import Mapping

from pc_sysinstall.config.model import Config, Password, User
from pc_sysinstall.target import Target


def create_accounts(target: Target, config: Config, earlier: Mapping[str, list[str]]) -> None:
    """`earlier` is the passwd file of the system whose home folders this one inherits."""
    for user in config.users:
        _create(target, user, earlier.get(user.name))
    passwords = {"root": config.root_password} | {u.name: u.password for u in config.users}
    for name, password in passwords.items():
        if password:
            _set_password(target, name, password)


def _create(target: Target, user: User, earlier: list[str] | None) -> None:
    known = target.names_in("etc/group")
    for group in sorted({user.group, *user.groups} - {"", *known}):
        target.log.warn(f"line {user.line}: there is no group {group}, so {user.name} is not in it")
    shell = user.shell
    shells = (target.root / "etc/shells").read_text().split()
    if shell not in shells and not (target.root / shell[1:]).exists():
        target.log.warn(
            f"line {user.line}: {shell} is not installed, so {user.name} gets /bin/bash"
        )
        shell = "/bin/bash"

    options = {
        "--comment": user.comment,
        "--shell": shell,
        "--gid": next((group for group in (user.group, user.name) if group in known), ""),
        "--groups": ",".join(group for group in user.groups if group in known),
    }
    if user.name in target.names_in("etc/passwd"):
        command = ["usermod", *["--append"] * bool(options["--groups"])]
    else:
        command = ["useradd", "--create-home"]
        options |= {"--home-dir": user.home, "--uid": earlier[2] if earlier else ""}
    target.run(*command, *(f"{key}={value}" for key, value in options.items() if value), user.name)


def _set_password(target: Target, name: str, password: Password) -> None:
    target.run("chpasswd", *["--encrypted"] * password.is_hashed, text=f"{name}:{password.text}\n")
