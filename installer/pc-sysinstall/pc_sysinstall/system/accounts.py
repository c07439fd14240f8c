"""Users and passwords."""

from pc_sysinstall.config.model import Config, Password, User
from pc_sysinstall.target import Target


def inherit_ids(target: Target, previous: Target) -> None:
    """The shared datasets' files keep their owners. The accounts come without passwords."""
    for table, shadow, locked in (("passwd", "shadow", ":!:::::::"), ("group", "gshadow", ":!::")):
        present = target.names_in(f"etc/{table}")
        taken = {fields[2] for fields in present.values()}
        for name, fields in previous.names_in(f"etc/{table}").items():
            if name not in present and fields[2] not in taken:
                # Without members: they come from the configuration.
                entry = fields if table == "passwd" else [*fields[:3], ""]
                target.append(f"etc/{table}", ":".join(entry))
                target.append(f"etc/{shadow}", name + locked)
            elif present.get(name, [])[2:3] != fields[2:3]:
                target.log.warn(
                    f"{name} had the id {fields[2]} in /etc/{table}, and cannot keep it"
                )


def create_accounts(target: Target, config: Config) -> None:
    for user in config.users:
        _create(target, user)
    passwords = {"root": config.root_password} | {u.name: u.password for u in config.users}
    for name, password in passwords.items():
        if password:
            _set_password(target, name, password)


def _create(target: Target, user: User) -> None:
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
        options["--home-dir"] = user.home
    target.run(*command, *(f"{key}={value}" for key, value in options.items() if value), user.name)


def _set_password(target: Target, name: str, password: Password) -> None:
    target.run("chpasswd", *["--encrypted"] * password.is_hashed, text=f"{name}:{password.text}\n")
